// What follows a panel in a right-looking factorization: trsm, then gemm. `kTrsm` says how the
// panel's multipliers lie in `l`, which may be the same view as `a`.
//
// Every entry has its products taken in order, one at a time. So two equal rows stay equal wherever
// they stand, and a matrix that has them gets a pivot of exactly zero.
#pragma once

#include "shoal/blas/trsm/subblock.h"

namespace shoal::block {

// Finishes the panel's `kRows` rows from column `begin` on, with a thread for each column.
template <int kThreads, Trsm kTrsm, int kRows, class Multipliers, class Matrix>
SHOAL_INLINE void finish_panel_rows(Multipliers l, Matrix a, int first, int begin) {
  for_each_index<kThreads>(a.end_column() - begin, [&](int offset) {
    typename Matrix::T x[kRows];
    SHOAL_UNROLL
    for (int r = 0; r < kRows; ++r) x[r] = *a.at(first, begin + offset, r);
    solve_subblock<kTrsm>(l, first, x);
    SHOAL_UNROLL
    for (int r = 0; r < kRows; ++r) *a.at(first, begin + offset, r) = x[r];
  });
}

// A large matrix leaves a multiprocessor few waves, so each must overlap its own loads, and has the
// registers to. A triangle's tiles need no registers for the order of their rows.
template <class Matrix>
constexpr int kUpdateUnrolling = Matrix::kBytes > 44 * 1024 ? 4 : 1;
template <class T, int N>
constexpr int kUpdateUnrolling<Folded<T, N>> = Folded<T, N>::kBytes > 44 * 1024 ? 4 : 2;

// Takes the panel at `first`, whose finished rows are in `u`, out of the tile at (i, j).
template <Trsm kTrsm, int kPanel, class Multipliers, class Rows, class Matrix>
SHOAL_INLINE void update_tile(Multipliers l, Rows u, Matrix a, int first, int i, int j) {
  using T = typename Matrix::T;
  constexpr int kWidth = kTileColumns<T>;
  T sum[kTileRows][kWidth] = {};
  SHOAL_UNROLL
  for (int r = 0; r < kTileRows; ++r)
    if (a.has_row(i, r)) load_vector<kWidth>(a.at(i, j, r), sum[r]);
  SHOAL_UNROLL_BY(kUpdateUnrolling<Matrix>)
  for (int k = 0; k < kPanel; k += kWidth) {
    T above[kWidth][kWidth];
    SHOAL_UNROLL
    for (int c = 0; c < kWidth; ++c) load_vector<kWidth>(u.at(first + k, j, c), above[c]);
    for_each_entry<kTrsm, kTileRows, kWidth>(l, i, first + k, [&](int r, int c, T multiplier) {
      SHOAL_UNROLL
      for (int v = 0; v < kWidth; ++v)
        sum[r][v] = subtract_product(sum[r][v], multiplier, above[c][v]);
    });
  }
  SHOAL_UNROLL
  for (int r = 0; r < kTileRows; ++r)
    if (a.has_row(i, r)) store_vector<kWidth>(a.at(i, j, r), sum[r]);
}

// Updates what is below the panel in the columns from `begin` to `end`.
template <int kThreads, int kFirstThread, Trsm kTrsm, int kPanel, class Multipliers, class Matrix>
SHOAL_INLINE void update_columns(Multipliers l, Matrix a, int first, int begin, int end) {
  constexpr int kWidth = kTileColumns<typename Matrix::T>;
  const int top = first + kPanel;
  const int down = (padded(Matrix::kRows) - top) / kTileRows;
  const int across = (min(end, a.end_column()) - begin + kWidth - 1) / kWidth;
  for_each_index<kThreads, kFirstThread>(down * across, [&](int tile) {
    update_tile<kTrsm, kPanel>(l, a, a, first, top + tile / across * kTileRows,
                               begin + tile % across * kWidth);
  });
}

}  // namespace shoal::block
