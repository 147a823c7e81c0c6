// The inverse and the adjugate by one thread: Gauss-Jordan elimination, in place of getri.
#pragma once

#include "shoal/linalg/inverse/row.h"
#include "shoal/linalg/lu/determinant.h"
#include "shoal/linalg/lu/thread_pivoting.h"

#ifndef SHOAL_ON_GPU
#include "shoal/linalg/lu/pack.h"
#endif

namespace shoal::thread {

// Column k is spent, and takes over the identity's column k.
template <class M, class Row>
SHOAL_INLINE void eliminate_above_and_below(M a, Row* rows, int k) {
  using V = ValueOf<M>;
  const V pivot = a(k, k);
  const auto by_pivot = pivot_divisor<Row::kZeroPivot>(pivot);
  a(k, k) = V(1);
  SHOAL_UNROLL
  for (int i = 0; i < a.rows; ++i) {
    const auto combine = rows[i].eliminate({.is_pivot_row = i == k, .is_below = i > k}, a(i, k),
                                           pivot, by_pivot.divide(a(i, k)));
    if (i == k) continue;
    a(i, k) = V(0);
    SHOAL_UNROLL
    for (int j = 0; j < a.rows; ++j) a(i, j) = combine(a(i, j), a(k, j));
  }
}

// `Row` is InverseRow or AdjugateRow. `rows` and `pivots` are scratch for n of each. Returns the
// status.
template <class M, class Row, class Index>
SHOAL_INLINE Index gauss_jordan(M a, Row* rows, Index* pivots) {
  const int n = a.rows;
  SHOAL_UNROLL
  for (int i = 0; i < n; ++i) rows[i] = Row();
  Index status(0);
  auto odd_permutation = Index(0) != Index(0);

  SHOAL_UNROLL
  for (int k = 0; k < n; ++k) {
    // Rows below the pivot have the same history, so `rows` needs no exchange.
    pivots[k] = find_pivot(a, k);
    exchange_rows(a, k, pivots[k]);
    odd_permutation = odd_permutation != (pivots[k] != Index(k));
    status = extend_status(status, a(k, k), k);
    eliminate_above_and_below(a, rows, k);
  }

  SHOAL_UNROLL
  for (int i = 0; i < n; ++i) {
    transform(view(&a(i, 0), Fixed<1>(), a.columns), rows[i].normaliser(odd_permutation));
  }
  SHOAL_UNROLL
  for (int k = n - 1; k >= 0; --k) exchange_columns(a, k, pivots[k]);
  return status;
}

}  // namespace shoal::thread
