// The wave interface on NVIDIA GPUs. See wave.h.
#pragma once

#define SHOAL_KERNEL(...) extern "C" __global__ __launch_bounds__(__VA_ARGS__) void

namespace shoal::wave {
constexpr int kWidth = 32;
}

#include "shoal/scope/wave_grid.h"

namespace shoal::wave {

constexpr unsigned kAllLanes = 0xffffffffU;

SHOAL_INLINE void sync() { __syncwarp(); }

SHOAL_INLINE int shuffle(int word, int source, int width) {
  return __shfl_sync(kAllLanes, word, source, width);
}

SHOAL_INLINE int shuffle_xor(int word, int mask) { return __shfl_xor_sync(kAllLanes, word, mask); }

SHOAL_INLINE unsigned own_group(int width) {
  return kAllLanes >> (kWidth - width) << (lane() & -width);
}

SHOAL_INLINE void sync_group(int width) { __syncwarp(own_group(width)); }

SHOAL_INLINE int shuffle_xor_in_group(int word, int mask, int width) {
  return __shfl_xor_sync(own_group(width), word, mask);
}

SHOAL_INLINE bool any(bool condition) { return __any_sync(kAllLanes, condition); }

SHOAL_INLINE int reduce_max(int word) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, word);
#else
  SHOAL_UNROLL
  for (int mask = kWidth / 2; mask > 0; mask /= 2) word = ::max(word, shuffle_xor(word, mask));
  return word;
#endif
}

template <class Chunk>
SHOAL_INLINE void start_copy(Chunk* shared, const Chunk* global) {
#if __CUDA_ARCH__ >= 800
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  const auto from = __cvta_generic_to_global(global);
  if constexpr (sizeof(Chunk) == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(from),
                 "n"(sizeof(Chunk))
                 : "memory");
  }
#else
  *shared = *global;
#endif
}

SHOAL_INLINE void prefetch(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(global)));
}

SHOAL_INLINE void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  sync();
}

}  // namespace shoal::wave
