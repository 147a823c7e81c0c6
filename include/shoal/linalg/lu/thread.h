// getf2 by one thread: Gaussian elimination with partial pivoting.
#pragma once

#include "shoal/core/divisor.h"
#include "shoal/linalg/lu/determinant.h"
#include "shoal/linalg/lu/thread_pivoting.h"

#ifndef SHOAL_ON_GPU
#include "shoal/linalg/lu/pack.h"
#endif

namespace shoal::thread {

// Clears column k below the diagonal, and stores the multipliers there.
template <class M>
SHOAL_INLINE void eliminate_column(M a, int k) {
  const auto by_pivot = pivot_divisor<ZeroPivot::kKeep>(a(k, k));
  SHOAL_UNROLL
  for (int i = k + 1; i < a.rows; ++i) a(i, k) = by_pivot.divide(a(i, k));
  SHOAL_UNROLL
  for (int i = k + 1; i < a.rows; ++i) {
    const auto multiplier = a(i, k);
    SHOAL_UNROLL
    for (int j = k + 1; j < a.columns; ++j) {
      a(i, j) = subtract_product(a(i, j), multiplier, a(k, j));
    }
  }
}

// Overwrites `a` with its factors as LAPACK's getrf does, with 0-based pivots. Returns the status.
template <class M, class Index>
SHOAL_INLINE Index lu_factor(M a, Index* pivots) {
  Index status(0);
  SHOAL_UNROLL
  for (int k = 0; k < a.rows; ++k) {
    pivots[k] = find_pivot(a, k);
    exchange_rows(a, k, pivots[k]);
    status = extend_status(status, a(k, k), k);
    eliminate_column(a, k);
  }
  return status;
}

// The first column that a determinant still needs at step k.
template <class M>
SHOAL_INLINE int first_live_column(M /*a*/, int k) {
  return k;
}

// Destroys `a`.
template <class M>
SHOAL_INLINE Scaled<ValueOf<M>> determinant(M a) {
  using Index = IndexOf<ValueOf<M>>;
  Scaled<ValueOf<M>> product;
  SHOAL_UNROLL
  for (int k = 0; k < a.rows; ++k) {
    const Index pivot = find_pivot(a, k);
    exchange_rows(a, k, pivot, first_live_column(a, k));
    product = extend_determinant(product, a(k, k), pivot != Index(k));
    eliminate_column(a, k);
  }
  return product;
}

}  // namespace shoal::thread
