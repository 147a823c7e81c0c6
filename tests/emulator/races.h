// Finds two threads of a block that use the same memory with no barrier between them, where one
// of them writes. A shuffle is no barrier: it brings lanes together, but does not order memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <unordered_map>

#include "shoal/core/config.h"

namespace shoal::emulator {

// It relies on the emulator's order, in which each wave runs alone to the block's next barrier.
class Races {
 public:
  void pass_wave_barrier() { ++now_; }
  void start_wave() { wave_start_ = ++now_; }
  void pass_block_barrier() { block_barrier_ = ++now_; }

  // Records an access, and returns what is wrong with it, or null.
  const char* check(int thread, bool writes, std::uintptr_t address, std::size_t bytes) {
    for (std::size_t offset = 0; offset < bytes; offset += kWordBytes) {
      Word& word = lines_[(address + offset) / kLineBytes][(address + offset) % kLineBytes];
      if (is_unordered(word.writes, thread))
        return writes ? "a write races with a write" : "a read races with a write";
      if (writes && is_unordered(word.reads, thread)) return "a write races with a read";
      record(writes ? word.writes : word.reads, thread);
    }
    return nullptr;
  }

 private:
  static constexpr std::size_t kWordBytes = 4;
  static constexpr std::size_t kLineBytes = 64;
  static constexpr int kSeveralThreads = -1;

  struct Accesses {
    Int64 first = -1;  // since the block's barrier
    Int64 last = -1;
    int last_thread = 0;
  };

  // Known by its first byte, so that lanes may have narrower entries side by side.
  struct Word {
    Accesses reads;
    Accesses writes;
  };

  // Since the wave's last barrier.
  [[nodiscard]] bool by_another_lane(const Accesses& earlier, int thread) const {
    return earlier.last == now_ && earlier.last_thread != thread;
  }

  [[nodiscard]] bool is_unordered(const Accesses& earlier, int thread) const {
    const bool by_another_wave = block_barrier_ <= earlier.first && earlier.first < wave_start_;
    return by_another_wave || by_another_lane(earlier, thread);
  }

  void record(Accesses& accesses, int thread) const {
    if (accesses.first < block_barrier_) accesses.first = now_;
    accesses.last_thread = by_another_lane(accesses, thread) ? kSeveralThreads : thread;
    accesses.last = now_;
  }

  Int64 now_ = 0;
  Int64 wave_start_ = 0;
  Int64 block_barrier_ = 0;
  std::unordered_map<std::uintptr_t, std::array<Word, kLineBytes>> lines_;
};

}  // namespace shoal::emulator
