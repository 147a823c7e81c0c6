// gemm by a team, which may be one thread: c = a b.
#pragma once

#include "shoal/scope/team/entries.h"

namespace shoal::team {

// Rows that are a multiple of eight apart would meet in a few of shared memory's banks.
SHOAL_INLINE constexpr int stride_for_gemm(int columns) {
  return columns % 8 == 0 ? columns + 4 : columns;
}

// In entries, so that the next matrix starts on a chunk.
SHOAL_INLINE constexpr int size_for_gemm(int rows, int columns) {
  return (rows * stride_for_gemm(columns) + 3) & -4;
}

template <int kSide>
SHOAL_INLINE void for_each_in_tile(auto visit) {
  SHOAL_UNROLL_TILE
  for (int r = 0; r < kSide; ++r) {
    SHOAL_UNROLL_TILE
    for (int s = 0; s < kSide; ++s) visit(r, s);
  }
}

// Adds the n products of a's `row(r)` and b's `column(s)` to each sum.
template <int kSide, class V>
SHOAL_INLINE void add_products(V (&sums)[kSide][kSide], Matrix<V> a, Matrix<V> b, int n, auto row,
                               auto column) {
  if constexpr (kIsPack<V>) {
    // Left to find these itself, GCC tests the edges and multiplies in the inner loop.
    const V* rows[kSide];
    const V* columns[kSide];
    SHOAL_UNROLL_TILE
    for (int i = 0; i < kSide; ++i) {
      rows[i] = &a(row(i), 0);
      columns[i] = &b(0, column(i));
    }
    for (Int64 j = 0; j < n; ++j) {
      for_each_in_tile<kSide>([&](int r, int s) {
        sums[r][s] =
            add_product(sums[r][s], rows[r][j * a.column_stride], columns[s][j * b.row_stride]);
      });
    }
  } else {
    SHOAL_UNROLL_SOME
    for (int j = 0; j < n; ++j) {
      for_each_in_tile<kSide>([&](int r, int s) {
        sums[r][s] = add_product(sums[r][s], a(row(r), j), b(j, column(s)));
      });
    }
  }
}

// a is m x n, and b is n x k. Every entry has its products added in order, whoever computes it, and
// c gets `finish(i, j, sum)`.
//
// A lane keeps a square tile of c in registers. Its columns are adjacent, so that a GPU reads them
// from b at once, and its rows are spread out, so that the lanes read a from different banks.
template <class Team, int kSide = Team::kTogether, class V>
SHOAL_INLINE void gemm(Matrix<V> a, Matrix<V> b, Matrix<V> c, int m, int n, int k, auto finish) {
  const int down = (m + kSide - 1) / kSide;
  const int across = (k + kSide - 1) / kSide;
  for_each<Team>(0, down * across, [&](int tile) {
    const int top = tile / across;
    const int left = tile % across * kSide;
    // Past the edge, a tile repeats its first row or column.
    const auto has_row = [&](int r) { return m % kSide == 0 || top + r * down < m; };
    const auto has_column = [&](int s) { return k % kSide == 0 || left + s < k; };
    V sums[kSide][kSide];
    for_each_in_tile<kSide>([&](int r, int s) { sums[r][s] = V(0); });
    const auto row = [&](int r) { return top + (has_row(r) ? r * down : 0); };
    const auto column = [&](int s) { return left + (has_column(s) ? s : 0); };
    add_products(sums, a, b, n, row, column);
    for_each_in_tile<kSide>([&](int r, int s) {
      if (has_row(r) && has_column(s)) sums[r][s] = finish(top + r * down, left + s, sums[r][s]);
    });
    // Only now, since a store would keep the loads in `finish` from being joined.
    for_each_in_tile<kSide>([&](int r, int s) {
      if (has_row(r) && has_column(s)) c(top + r * down, left + s) = sums[r][s];
    });
  });
  Team::sync();
}

}  // namespace shoal::team
