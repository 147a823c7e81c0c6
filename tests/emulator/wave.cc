#include "wave.h"

#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <map>
#include <vector>

#include "wave_emulator.h"

namespace shoal::emulator {
namespace {

constexpr std::size_t kStackBytes = std::size_t{256} * 1024;

struct Copy {
  void* shared;
  const void* global;
  Int64 bytes;
};

struct Fiber {
  ucontext_t context{};
  const void* stack = nullptr;
  std::size_t stack_bytes = 0;
  Call call = Call::kReturn;
  std::vector<Copy> copies;
};

struct Wave {
  Int64 index = 0;
  const std::function<void()>* kernel = nullptr;
  Fiber scheduler;
  std::array<Fiber, wave::kWidth> fibers;
  int lane = 0;
  std::array<int, wave::kWidth> passed{};
  std::array<int, wave::kWidth> published{};
  std::map<const void*, std::vector<unsigned char>> shared;
};

Wave* current = nullptr;

[[noreturn]] void fail(const char* message) {
  std::cerr << "emulator: " << message << " in wave " << current->index << "\n";
  std::_Exit(EXIT_FAILURE);
}

// AddressSanitizer has to be told of each change of stack.
void switch_fiber(Fiber& from, const Fiber& to) {
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
  swapcontext(&from.context, &to.context);
  __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

void run_lane() {
  __sanitizer_finish_switch_fiber(nullptr, &current->scheduler.stack,
                                  &current->scheduler.stack_bytes);
  (*current->kernel)();
  exchange(Call::kReturn, 0);
}

void prepare(Fiber& fiber, std::vector<char>& stack) {
  stack.resize(kStackBytes);
  fiber.stack = stack.data();
  fiber.stack_bytes = stack.size();
  getcontext(&fiber.context);
  fiber.context.uc_stack = {.ss_sp = stack.data(), .ss_flags = 0, .ss_size = stack.size()};
  makecontext(&fiber.context, run_lane, 0);
  // Otherwise the sanitizer forgets the bounds of the stack's variables at every switch.
  fiber.context.uc_stack = {};
}

}  // namespace

void run_wave(Int64 index, const std::function<void()>& kernel) {
  std::array<std::vector<char>, wave::kWidth> stacks;
  Wave wave;
  wave.index = index;
  wave.kernel = &kernel;
  current = &wave;
  for (int i = 0; i < wave::kWidth; ++i) prepare(wave.fibers[i], stacks[i]);

  // A missing barrier shows in one of the two orders.
  const bool is_reversed = index % 2 == 1;
  do {
    for (int i = 0; i < wave::kWidth; ++i) {
      wave.lane = is_reversed ? wave::kWidth - 1 - i : i;
      switch_fiber(wave.scheduler, wave.fibers[wave.lane]);
    }
    for (const Fiber& fiber : wave.fibers) {
      if (fiber.call != wave.fibers[0].call) fail("lanes diverged");
    }
    wave.published = wave.passed;
  } while (wave.fibers[0].call != Call::kReturn);
  current = nullptr;
}

int lane() { return current->lane; }

Int64 wave_index() { return current->index; }

const int* exchange(Call call, int word) {
  Fiber& fiber = current->fibers[lane()];
  fiber.call = call;
  current->passed[lane()] = word;
  switch_fiber(fiber, current->scheduler);
  return current->published.data();
}

void* shared_memory(const void* tag, Int64 bytes) {
  return current->shared.try_emplace(tag, bytes, 0xff).first->second.data();
}

void queue_copy(void* shared, const void* global, Int64 bytes) {
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(shared) | reinterpret_cast<std::uintptr_t>(global);
  if (addresses % bytes != 0) fail("a copy is misaligned");
  current->fibers[lane()].copies.push_back({shared, global, bytes});
}

void land_copies() {
  std::vector<Copy>& copies = current->fibers[lane()].copies;
  for (const Copy& copy : copies) std::memcpy(copy.shared, copy.global, copy.bytes);
  copies.clear();
}

}  // namespace shoal::emulator
