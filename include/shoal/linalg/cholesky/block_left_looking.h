// The Cholesky factorization in strips of the transpose's rows. See left_looking.h.
#pragma once

#include "shoal/linalg/blocked/left_looking.h"
#include "shoal/linalg/cholesky/block.h"
#include "shoal/scope/block/transfer.h"

namespace shoal::block {

template <int kThreads, int kPanel, class T, int N, int kHeight>
SHOAL_INLINE void update_strip(Folded<T, N> factor, UpperRows<T, N, kHeight> strip) {
  const int top = strip.first_row();
  const auto fetch = [&](int first, T* band) {
    const int across = (padded(N) - top) / kTileColumns<T>;
    for_each_index<kThreads>(kPanel * across, [&](int chunk) {
      const int r = chunk / across;
      const int j = top + chunk % across * kTileColumns<T>;
      start_chunk<kPanel>(band + r * padded(N) + j, factor.at(first + r, j));
    });
  };
  const auto take_out = [&](int first, const T* band) {
    const Dense<T, padded(N)> panel{band, first * padded(N)};
    for_each_upper_tile<kThreads>(strip, top, [&](int i, int j) {
      update_tile<kUpperAdjoint, kPanel>(panel, panel, strip, first, i, j);
    });
  };
  take_out_earlier_panels<decltype(strip), padded(N), kPanel>(top, fetch, take_out);
}

// Leaves L^T of the matrix that `array` stands for in `factor`. Returns the status.
template <int kThreads, int kPanel, int kHeight, Source kSource, class T, int N>
SHOAL_INLINE int cholesky_in_strips(const T* array, Folded<T, N> factor) {
  using Piece = Chunk<T, kTileColumns<T>>;
  int status = 0;
  SHOAL_NO_UNROLL
  for (int top = 0; top < N; top += kHeight) {
    const UpperRows<T, N, kHeight> strip{static_cast<T*>(dynamic_memory()), top};
    load_hermitian<kThreads, kSource>(array, strip);
    update_strip<kThreads, kPanel>(factor, strip);
    status = cholesky<kThreads, kPanel>(strip, status);
    for_each_upper_tile<kThreads>(strip, top, [&](int i, int j) {
      SHOAL_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        *reinterpret_cast<Piece*>(factor.at(i, j, r)) =
            *reinterpret_cast<Piece*>(strip.at(i, j, r));
      }
    });
    sync();
  }
  return status;
}

}  // namespace shoal::block
