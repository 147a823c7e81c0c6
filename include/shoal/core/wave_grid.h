// The part of the wave interface that CUDA and HIP spell alike. It needs wave::kWidth.
#pragma once

#include "shoal/core/config.h"

#define SHOAL_KERNEL(threads) extern "C" __global__ __launch_bounds__(threads) void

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
