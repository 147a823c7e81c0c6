// Left-looking potrf. A block column of L is some rows of its transpose.
#pragma once

#include "shoal/linalg/blocked/left_looking.h"
#include "shoal/linalg/cholesky/block.h"
#include "shoal/scope/block/transfer.h"

namespace shoal::block {

template <int kThreads, int kPanel, class T, int N, int kHeight>
SHOAL_INLINE void update_block_column(Folded<T, N> factor, UpperRows<T, N, kHeight> block_column) {
  const int top = block_column.first_row();
  const auto fetch = [&](int first, T* buffer) {
    const int across = (padded(N) - top) / kTileColumns<T>;
    for_each_index<kThreads>(kPanel * across, [&](int chunk) {
      const int r = chunk / across;
      const int j = top + chunk % across * kTileColumns<T>;
      start_chunk<kPanel>(buffer + r * padded(N) + j, factor.at(first + r, j));
    });
  };
  const auto take_out = [&](int first, const T* buffer) {
    const Dense<T, padded(N)> panel{buffer, first * padded(N)};
    for_each_upper_tile<kThreads>(block_column, top, [&](int i, int j) {
      update_tile<kUpperAdjoint, kPanel>(panel, panel, block_column, first, i, j);
    });
  };
  take_out_earlier_panels<padded(N), kPanel>(block_column, top, fetch, take_out);
}

// Leaves L^T of the matrix that `array` stands for in `factor`. Returns the status.
template <int kThreads, int kPanel, int kHeight, Uplo kUplo, class T, int N>
SHOAL_INLINE int cholesky_left_looking(const T* array, Folded<T, N> factor, T* buffer,
                                       PanelPivots<T, kPanel>& pivots) {
  using Access = Chunk<T, kTileColumns<T>>;
  int status = 0;
  SHOAL_NO_UNROLL
  for (int top = 0; top < N; top += kHeight) {
    const UpperRows<T, N, kHeight> block_column{buffer, top};
    load_hermitian<kThreads, kUplo>(array, block_column);
    update_block_column<kThreads, kPanel>(factor, block_column);
    status = cholesky<kThreads>(block_column, pivots, status);
    for_each_upper_tile<kThreads>(block_column, top, [&](int i, int j) {
      SHOAL_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        *reinterpret_cast<Access*>(factor.at(i, j, r)) =
            *reinterpret_cast<Access*>(block_column.at(i, j, r));
      }
    });
    sync();
  }
  return status;
}

}  // namespace shoal::block
