// The part of the wave interface that CUDA and HIP spell alike. It needs wave::kWidth.
#pragma once

#include "shoal/core/config.h"

namespace shoal::wave {

SHOAL_INLINE int lane() { return static_cast<int>(threadIdx.x % kWidth); }

template <int kWavesPerBlock>
SHOAL_INLINE Int64 index() {
  return static_cast<Int64>(blockIdx.x) * kWavesPerBlock + threadIdx.x / kWidth;
}

template <class Storage, int kWavesPerBlock>
SHOAL_INLINE Storage& shared_memory() {
  __shared__ Storage storage[kWavesPerBlock];
  return storage[threadIdx.x / kWidth];
}

}  // namespace shoal::wave

namespace shoal::block {

SHOAL_INLINE int thread() { return static_cast<int>(threadIdx.x); }
SHOAL_INLINE Int64 index() { return blockIdx.x; }
SHOAL_INLINE Int64 count() { return gridDim.x; }
SHOAL_INLINE void sync() { __syncthreads(); }

template <class Storage>
SHOAL_INLINE Storage& shared_memory() {
  __shared__ Storage storage;
  return storage;
}

SHOAL_INLINE void* dynamic_memory() {
  extern __shared__ __attribute__((aligned(16))) unsigned char shoal_dynamic_memory[];
  return shoal_dynamic_memory;
}

}  // namespace shoal::block
