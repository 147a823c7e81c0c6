// trsm by a team, which may be one thread.
#pragma once

#include "shoal/core/divisor.h"
#include "shoal/scope/team/entries.h"

namespace shoal::team {

// A GPU multiplies by the reciprocals. A CPU divides: it would flush a huge entry's to zero.
template <class Team, class V>
SHOAL_INLINE void prepare_diagonal(Matrix<V> t, int n) {
  if constexpr (!kIsPack<V>) {
    for_each<Team>(0, n, [&](int i) { t(i, i) = Divisor<V>(t(i, i)).divide(V(1)); });
    Team::sync();
  }
}

template <class V>
SHOAL_INLINE V over_diagonal(V x, V prepared) {
  if constexpr (kIsPack<V>) {
    return Divisor<V>(prepared).divide(x);
  } else {
    return x * prepared;
  }
}

// Solves for `kRows` rows from `top`, once those below are known. `x` has a solution in each row.
template <int kRows, int kColumns, class V>
SHOAL_INLINE void substitute_rows(auto t, Matrix<V> x, int top, int n) {
  V sums[kRows][kColumns];
  const auto for_each_sum = [&](int rows, auto visit) SHOAL_INLINE_LAMBDA {
    SHOAL_UNROLL
    for (int e = 0; e < kRows * kColumns; ++e)
      if (e < rows * kColumns) visit(sums[e / kColumns][e % kColumns], e / kColumns, e % kColumns);
  };
  for_each_sum(kRows, [&](V& sum, int r, int c) { sum = x(c, top + r); });
  SHOAL_UNROLL_SOME
  for (int j = top + kRows; j < n; ++j) {
    for_each_sum(
        kRows, [&](V& sum, int r, int c) { sum = subtract_product(sum, t(top + r, j), x(c, j)); });
  }
  SHOAL_UNROLL
  for (int j = kRows - 1; j >= 0; --j) {
    SHOAL_UNROLL
    for (int c = 0; c < kColumns; ++c) sums[j][c] = over_diagonal(sums[j][c], t(top + j, top + j));
    for_each_sum(j, [&](V& sum, int r, int c) {
      sum = subtract_product(sum, t(top + r, top + j), sums[j][c]);
    });
  }
  for_each_sum(kRows, [&](V sum, int r, int c) { x(c, top + r) = sum; });
}

// b = T^-1 b, where `t(i, j)` gives the upper triangle of T after `prepare_diagonal`. A lane takes
// whole columns, and a few rows at a time so that they share each load of the solution.
template <class Team, class V>
SHOAL_INLINE void back_substitute(auto t, Matrix<V> b, int n, int columns) {
  constexpr int kRows = 4;
  const auto solve = [&]<int kColumns>(int, Matrix<V> x) SHOAL_INLINE_LAMBDA {
    SHOAL_NO_UNROLL
    for (int top = n - 1; top >= n / kRows * kRows; --top)
      substitute_rows<1, kColumns>(t, x, top, n);
    SHOAL_NO_UNROLL
    for (int block = n / kRows - 1; block >= 0; --block)
      substitute_rows<kRows, kColumns>(t, x, block * kRows, n);
  };
  for_each_few_rows<Team>(b.transposed(), columns, solve);
  Team::sync();
}

}  // namespace shoal::team
