#include "wave.h"

#include <sanitizer/asan_interface.h>
#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <map>
#include <memory>
#include <vector>

#include "races.h"
#include "wave_emulator.h"

namespace shoal::emulator {
namespace {

using Stack = std::array<char, std::size_t{256} * 1024>;

struct Copy {
  void* shared;
  const void* global;
  Int64 bytes;
};

struct Fiber {
  ucontext_t context{};  // in which it starts
  std::array<void*, 5> resume_at{};
  bool has_started = false;
  const void* stack = nullptr;
  std::size_t stack_bytes = 0;
  Call call = Call::kReturn;
  std::vector<Copy> copies;
};

struct Block {
  Grid grid{};
  Int64 index = 0;
  const std::function<void()>* kernel = nullptr;
  Fiber scheduler;
  std::vector<Fiber> fibers;
  int thread = 0;
  // Only one wave runs at a time.
  std::array<int, wave::kWidth> passed{};
  std::array<int, wave::kWidth> published{};
  std::map<std::pair<const void*, int>, std::vector<unsigned char>> shared;
  Races races;
};

Block* current = nullptr;

[[noreturn]] void fail(const char* message) {
  std::cerr << "emulator: " << message << " in block " << current->index << "\n";
  std::_Exit(EXIT_FAILURE);
}

void check_access(bool writes, const void* pointer, std::size_t bytes) {
  const Fiber& fiber = current->fibers[current->thread];
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if (address - reinterpret_cast<std::uintptr_t>(fiber.stack) < fiber.stack_bytes) return;
  if (const char* race = current->races.check(current->thread, writes, address, bytes)) {
    __sanitizer_print_stack_trace();
    fail(race);
  }
}

// The sanitizer would forget the bounds of the stack's variables, as at any longjmp.
[[gnu::noinline, gnu::no_sanitize_address]] void resume(Fiber& fiber) {
  if (fiber.has_started) __builtin_longjmp(fiber.resume_at.data(), 1);
  setcontext(&fiber.context);
}

// swapcontext would make a system call, which takes longer than a lane's work between two
// barriers. AddressSanitizer has to be told of each change of stack.
[[gnu::noinline]] void switch_fiber(Fiber& from, Fiber& to) {
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
  from.has_started = true;
  if (__builtin_setjmp(from.resume_at.data()) == 0) resume(to);
  __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

void run_lane() {
  __sanitizer_finish_switch_fiber(nullptr, &current->scheduler.stack,
                                  &current->scheduler.stack_bytes);
  (*current->kernel)();
  exchange(Call::kReturn, 0);
}

void prepare(Fiber& fiber, Stack& stack) {
  // The last block's fibers never returned, and so never released their variables.
  __asan_unpoison_memory_region(stack.data(), stack.size());
  fiber.stack = stack.data();
  fiber.stack_bytes = stack.size();
  getcontext(&fiber.context);
  fiber.context.uc_stack = {.ss_sp = stack.data(), .ss_flags = 0, .ss_size = stack.size()};
  makecontext(&fiber.context, run_lane, 0);
}

// A missing barrier shows in one of the two orders.
int in_turn(const Block& block, int step, int count) {
  return block.index % 2 == 1 ? count - 1 - step : step;
}

// Runs a wave as far ahead of the others as it may go, and returns the call that stopped it.
Call run_wave(Block& block, int first) {
  block.races.start_wave();
  for (;;) {
    for (int i = 0; i < wave::kWidth; ++i) {
      block.thread = first + in_turn(block, i, wave::kWidth);
      switch_fiber(block.scheduler, block.fibers[block.thread]);
    }
    const Call call = block.fibers[first].call;
    for (int i = 0; i < wave::kWidth; ++i) {
      if (block.fibers[first + i].call != call) fail("lanes diverged");
    }
    if (call == Call::kBlockSync || call == Call::kReturn) return call;
    if (call == Call::kSync) block.races.pass_wave_barrier();
    block.published = block.passed;
  }
}

void run_block(Block& block) {
  const int waves = block.grid.threads / wave::kWidth;
  for (int returned = 0; returned < waves;) {
    for (int i = 0; i < waves; ++i) {
      if (run_wave(block, in_turn(block, i, waves) * wave::kWidth) == Call::kReturn) ++returned;
    }
    if (returned % waves != 0) fail("waves diverged");
    block.races.pass_block_barrier();
  }
}

}  // namespace

void run_grid(Grid grid, const std::function<void()>& kernel) {
  std::vector<std::unique_ptr<Stack>> stacks(grid.threads);
  // Clearing them would touch every page, which takes longer than most kernels.
  for (auto& stack : stacks) stack = std::make_unique_for_overwrite<Stack>();
  for (Int64 index = 0; index < grid.blocks; ++index) {
    Block block;
    block.grid = grid;
    block.index = index;
    block.kernel = &kernel;
    block.fibers.resize(grid.threads);
    current = &block;
    for (int i = 0; i < grid.threads; ++i) prepare(block.fibers[i], *stacks[i]);
    run_block(block);
    current = nullptr;
  }
}

int thread() { return current->thread; }

Int64 block_index() { return current->index; }

Int64 block_count() { return current->grid.blocks; }

const int* exchange(Call call, int word) {
  Fiber& fiber = current->fibers[thread()];
  fiber.call = call;
  current->passed[wave::lane()] = word;
  switch_fiber(fiber, current->scheduler);
  return current->published.data();
}

void* shared_memory(const void* tag, int owner, Int64 bytes) {
  return current->shared.try_emplace({tag, owner}, bytes, 0xff).first->second.data();
}

void* dynamic_memory() { return shared_memory(nullptr, 0, current->grid.dynamic_bytes); }

void queue_copy(void* shared, const void* global, Int64 bytes) {
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(shared) | reinterpret_cast<std::uintptr_t>(global);
  if (addresses % bytes != 0) fail("a copy is misaligned");
  check_access(true, shared, bytes);
  current->fibers[thread()].copies.push_back({shared, global, bytes});
}

void land_copies() {
  std::vector<Copy>& copies = current->fibers[thread()].copies;
  for (const Copy& copy : copies) {
    check_access(true, copy.shared, copy.bytes);
    std::memcpy(copy.shared, copy.global, copy.bytes);
  }
  copies.clear();
}

// A kernel calls AddressSanitizer before each access, and the linker sends those calls here.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#define SHOAL_WRAP_ACCESS(name, writes, bytes)      \
  void __asan_##name##bytes(void* address);         \
  void __wrap___asan_##name##bytes(void* address) { \
    __asan_##name##bytes(address);                  \
    check_access(writes, address, bytes);           \
  }
#define SHOAL_WRAP_ACCESSES(name, writes)                   \
  SHOAL_WRAP_ACCESS(name, writes, 1)                        \
  SHOAL_WRAP_ACCESS(name, writes, 2)                        \
  SHOAL_WRAP_ACCESS(name, writes, 4)                        \
  SHOAL_WRAP_ACCESS(name, writes, 8)                        \
  SHOAL_WRAP_ACCESS(name, writes, 16)                       \
  void __asan_##name##N(void* address, long bytes);         \
  void __wrap___asan_##name##N(void* address, long bytes) { \
    __asan_##name##N(address, bytes);                       \
    check_access(writes, address, bytes);                   \
  }
extern "C" {
SHOAL_WRAP_ACCESSES(load, false)
SHOAL_WRAP_ACCESSES(store, true)
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace shoal::emulator
