// The wave interface on AMD GPUs. See wave.h.
#pragma once

// HIP's second bound counts waves, and not blocks.
#define SHOAL_KERNEL(threads, ...) extern "C" __global__ __launch_bounds__(threads) void

namespace shoal::wave {

// CDNA has wide waves, and RDNA runs HIP on narrow ones.
#if defined(__GFX8__) || defined(__GFX9__)
constexpr int kWidth = 64;
#else
constexpr int kWidth = 32;
#endif

}  // namespace shoal::wave

#include "shoal/scope/wave_grid.h"

namespace shoal::wave {

// A wave runs in step, so this has only to keep the compiler from moving accesses across it.
SHOAL_INLINE void sync() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

SHOAL_INLINE int shuffle(int word, int source, int width) {
  return __shfl(word, source % width, width);
}

SHOAL_INLINE int shuffle_xor(int word, int mask) { return __shfl_xor(word, mask, kWidth); }

SHOAL_INLINE void sync_group(int /*width*/) { sync(); }

SHOAL_INLINE int shuffle_xor_in_group(int word, int mask, int /*width*/) {
  return shuffle_xor(word, mask);
}

SHOAL_INLINE bool any(bool condition) { return __any(condition); }

SHOAL_INLINE int reduce_max(int word) {
  SHOAL_UNROLL
  for (int mask = kWidth / 2; mask > 0; mask /= 2) word = ::max(word, shuffle_xor(word, mask));
  return word;
}

template <class Chunk>
SHOAL_INLINE void start_copy(Chunk* shared, const Chunk* global) {
  *shared = *global;
}

SHOAL_INLINE void prefetch(const void* /*global*/) {}

SHOAL_INLINE void finish_copies() { sync(); }

}  // namespace shoal::wave
