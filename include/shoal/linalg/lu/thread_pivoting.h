// iamax and laswp by one thread, without a branch on the data.
#pragma once

#include "shoal/scope/thread/matrix.h"

namespace shoal::thread {

// The row, from k down, with the first largest entry in column k.
template <class M>
SHOAL_INLINE auto find_pivot(M a, int k) {
  using Index = IndexOf<ValueOf<M>>;
  auto best_size = pivot_size(a(k, k));
  Index best(k);
  SHOAL_UNROLL
  for (int i = k + 1; i < a.rows; ++i) {
    const auto size = pivot_size(a(i, k));
    best = select(size > best_size, Index(i), best);
    best_size = max(best_size, size);
  }
  return best;
}

// Calls `visit(i, choice == i)` for every i in (k, n) that may be the choice. A SIMD index type
// overloads this to skip the rows that no lane chose.
template <class Index, int N, class Visit>
SHOAL_INLINE void for_each_candidate(Index choice, int k, Fixed<N> /*n*/, Visit visit) {
  SHOAL_UNROLL
  for (int i = 0; i < N; ++i) {
    // Starting the loop at k + 1 keeps some versions of NVRTC from unrolling it.
    if (i > k) visit(i, choice == Index(i));
  }
}

template <class Mask, class V>
SHOAL_INLINE void exchange_where(Mask mask, V& a, V& b) {
  const V old_a = a;
  const V old_b = b;
  a = select(mask, old_b, old_a);
  b = select(mask, old_a, old_b);
}

// Exchanges row k with row `other`, which is not above it, from column `first` on.
template <class M, class Index>
SHOAL_INLINE void exchange_rows(M a, int k, Index other, int first = 0) {
  for_each_candidate(other, k, a.rows, [&](int i, auto chosen) {
    SHOAL_UNROLL
    for (int j = first; j < a.columns; ++j) exchange_where(chosen, a(k, j), a(i, j));
  });
}

template <class M, class Index>
SHOAL_INLINE void exchange_columns(M a, int k, Index other) {
  for_each_candidate(other, k, a.columns, [&](int j, auto chosen) {
    SHOAL_UNROLL
    for (int i = 0; i < a.rows; ++i) exchange_where(chosen, a(i, k), a(i, j));
  });
}

// Whether `pivot` names no row of n.
template <class Index>
SHOAL_INLINE auto is_invalid_pivot(Index pivot, int n) {
  return max(min(pivot, Index(n - 1)), Index(0)) != pivot;
}

// Like laswp, a caller may exchange a row with one above it, which `exchange_rows` cannot. This
// finds the pivots that leave the same order without doing so. `kMostRows` is at least n.
template <int kMostRows, class Index, class Size>
SHOAL_INLINE void make_pivots_point_down(Index* pivots, Size n) {
  Index farthest_up(0);
  SHOAL_UNROLL
  for (int k = 0; k < n; ++k) farthest_up = max(farthest_up, Index(k) - pivots[k]);
  if (highest(farthest_up) == 0) return;

  Index destinations[kMostRows];
  SHOAL_UNROLL
  for (int i = 0; i < n; ++i) {
    Index row(i);
    SHOAL_UNROLL
    for (int k = 0; k < n; ++k) {
      row = select(row == Index(k), pivots[k], select(row == pivots[k], Index(k), row));
    }
    destinations[i] = row;
  }
  SHOAL_UNROLL
  for (int k = 0; k < n; ++k) {
    pivots[k] = Index(k);
    SHOAL_UNROLL
    for (int i = 0; i < n; ++i) {
      if (i <= k) continue;
      const auto is_bound_here = destinations[i] == Index(k);
      pivots[k] = select(is_bound_here, Index(i), pivots[k]);
      destinations[i] = select(is_bound_here, destinations[k], destinations[i]);
    }
  }
}

}  // namespace shoal::thread
