// The wave interface of shoal/scope/wave.h on a CPU, with a fiber for each lane.
//
// It checks a kernel's logic, and is as hostile as the interface allows: shared memory starts as
// NaN, copies land only when they are awaited, lanes and waves run one at a time in varying order,
// and only a barrier orders memory.
#pragma once

#include "shoal/core/config.h"

#define SHOAL_KERNEL(...) extern "C" void

namespace shoal::emulator {

// All the lanes of a wave must make the same kind of call next.
enum class Call : unsigned char { kSync, kShuffle, kShuffleXor, kReduce, kBlockSync, kReturn };

int thread();
Int64 block_index();
Int64 block_count();
// Waits for the wave's lanes, and returns the words that they passed.
const int* exchange(Call call, int word);
// One for each tag and owner.
void* shared_memory(const void* tag, int owner, Int64 bytes);
void* dynamic_memory();
void queue_copy(void* shared, const void* global, Int64 bytes);
void land_copies();

}  // namespace shoal::emulator

namespace shoal::wave {

constexpr int kWidth = SHOAL_WAVE_WIDTH;

inline int lane() { return emulator::thread() % kWidth; }

template <int kWavesPerBlock>
Int64 index() {
  return emulator::block_index() * kWavesPerBlock + emulator::thread() / kWidth;
}

template <class Storage, int kWavesPerBlock>
Storage& shared_memory() {
  static const char tag = 0;
  return *static_cast<Storage*>(
      emulator::shared_memory(&tag, emulator::thread() / kWidth, sizeof(Storage)));
}

inline void sync() { emulator::exchange(emulator::Call::kSync, 0); }

inline int shuffle(int word, int source, int width) {
  return emulator::exchange(emulator::Call::kShuffle,
                            word)[lane() / width * width + source % width];
}

inline int shuffle_xor(int word, int mask) {
  return emulator::exchange(emulator::Call::kShuffleXor, word)[lane() ^ mask];
}

// Stricter than a GPU: every group must make the call.
inline void sync_group(int /*width*/) { sync(); }
inline int shuffle_xor_in_group(int word, int mask, int /*width*/) {
  return shuffle_xor(word, mask);
}

inline int reduce_max(int word) {
  const int* words = emulator::exchange(emulator::Call::kReduce, word);
  for (int i = 0; i < kWidth; ++i) word = words[i] > word ? words[i] : word;
  return word;
}

inline bool any(bool condition) { return reduce_max(static_cast<int>(condition)) != 0; }

template <class Chunk>
void start_copy(Chunk* shared, const Chunk* global) {
  static_assert(sizeof(Chunk) == 4 || sizeof(Chunk) == 8 || sizeof(Chunk) == 16);
  emulator::queue_copy(shared, global, sizeof(Chunk));
}

// The read makes the sanitizer check the address.
inline void prefetch(const void* global) {
  static_cast<void>(*static_cast<const volatile char*>(global));
}

inline void finish_copies() {
  emulator::land_copies();
  sync();
}

}  // namespace shoal::wave

namespace shoal::block {

using emulator::dynamic_memory;
using emulator::thread;

inline Int64 index() { return emulator::block_index(); }
inline Int64 count() { return emulator::block_count(); }
inline void sync() { emulator::exchange(emulator::Call::kBlockSync, 0); }

template <class Storage>
Storage& shared_memory() {
  static const char tag = 0;
  return *static_cast<Storage*>(emulator::shared_memory(&tag, 0, sizeof(Storage)));
}

}  // namespace shoal::block
