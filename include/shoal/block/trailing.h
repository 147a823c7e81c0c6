// What follows a panel in a right-looking factorization. `kSweep` says where the panel's
// multipliers are.
//
// Every entry has its products taken in order, one at a time. So two equal rows stay equal wherever
// they stand, and a matrix that has them gets a pivot of exactly zero.
#pragma once

#include "shoal/block/pieces.h"

namespace shoal::block {

// Finishes the panel's `kRows` rows from column `begin` on, with a thread for each column.
template <int kThreads, Sweep kSweep, int kRows, class Matrix>
SHOAL_INLINE void finish_panel_rows(Matrix a, int first, int begin) {
  for_each_index<kThreads>(Matrix::kColumns - begin, [&](int offset) {
    typename Matrix::T x[kRows];
    SHOAL_UNROLL
    for (int r = 0; r < kRows; ++r) x[r] = *a.at(first, begin + offset, r);
    solve_piece<kSweep>(a, first, x);
    SHOAL_UNROLL
    for (int r = 0; r < kRows; ++r) *a.at(first, begin + offset, r) = x[r];
  });
}

// Takes the panel at `first` out of the tile at (i, j).
template <Sweep kSweep, int kPanel, class Matrix>
SHOAL_INLINE void update_tile(Matrix a, int first, int i, int j) {
  using T = typename Matrix::T;
  constexpr int kWidth = kTileColumns<T>;
  T sum[kTileRows][kWidth];
  SHOAL_UNROLL
  for (int r = 0; r < kTileRows; ++r) read_run<kWidth>(a.at(i, j, r), sum[r]);
  SHOAL_NO_UNROLL
  for (int k = 0; k < kPanel; k += kWidth) {
    T above[kWidth][kWidth];
    SHOAL_UNROLL
    for (int c = 0; c < kWidth; ++c) read_run<kWidth>(a.at(first + k, j, c), above[c]);
    for_each_entry<kSweep, kTileRows, kWidth>(a, i, first + k, [&](int r, int c, T multiplier) {
      SHOAL_UNROLL
      for (int v = 0; v < kWidth; ++v)
        sum[r][v] = subtract_product(sum[r][v], multiplier, above[c][v]);
    });
  }
  SHOAL_UNROLL
  for (int r = 0; r < kTileRows; ++r) write_run<kWidth>(a.at(i, j, r), sum[r]);
}

// Updates what is below the panel in the columns from `begin` to `end`.
template <int kThreads, int kFirstThread, Sweep kSweep, int kPanel, class Matrix>
SHOAL_INLINE void update_columns(Matrix a, int first, int begin, int end) {
  constexpr int kWidth = kTileColumns<typename Matrix::T>;
  const int top = first + kPanel;
  const int down = (padded(Matrix::kRows) - top) / kTileRows;
  const int across = (smaller(end, Matrix::kColumns) - begin + kWidth - 1) / kWidth;
  for_each_index<kThreads, kFirstThread>(down * across, [&](int tile) {
    update_tile<kSweep, kPanel>(a, first, top + tile / across * kTileRows,
                                begin + tile % across * kWidth);
  });
}

}  // namespace shoal::block
