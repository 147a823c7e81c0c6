// potf2 by one thread: the Cholesky factorization A = L L^H.
#pragma once

#include "shoal/core/hermitian.h"
#include "shoal/linalg/cholesky/pivot.h"
#include "shoal/scope/thread/matrix.h"

namespace shoal::thread {

// Rows of a column that are computed together. Each is a chain of dependent operations.
constexpr int kCholeskyRows = 4;

// Computes column k of L for the rows that end at `last`. Where fewer than kCholeskyRows are below
// the diagonal, the first is repeated.
template <class M, class R>
SHOAL_INLINE void finish_cholesky_rows(M a, Uplo uplo, int k, int last, R reciprocal) {
  const auto row = [=](int r) { return last - r > k ? last - r : k + 1; };
  ValueOf<M> x[kCholeskyRows];
  SHOAL_UNROLL
  for (int r = 0; r < kCholeskyRows; ++r) x[r] = hermitian_entry(uplo, a(row(r), k), a(k, row(r)));
  SHOAL_UNROLL
  for (int j = 0; j < k; ++j) {
    SHOAL_UNROLL
    for (int r = 0; r < kCholeskyRows; ++r)
      x[r] = subtract_product(x[r], a(row(r), j), conj(a(k, j)));
  }
  SHOAL_UNROLL
  for (int r = 0; r < kCholeskyRows; ++r) a(row(r), k) = x[r] * reciprocal;
}

// Overwrites the lower triangle of `a` with L, a column at a time. Returns the status.
template <class M>
SHOAL_INLINE auto cholesky(M a, Uplo uplo) {
  using V = ValueOf<M>;
  IndexOf<V> status(0);
  SHOAL_UNROLL
  for (int k = 0; k < a.rows; ++k) {
    V diagonal = a(k, k);
    SHOAL_UNROLL
    for (int j = 0; j < k; ++j) diagonal = subtract_product(diagonal, a(k, j), conj(a(k, j)));
    const CholeskyPivot<RealOf<V>> pivot(real_part(diagonal), k, status);
    a(k, k) = V(pivot.root);
    // With k in its bounds, NVRTC would unroll this loop only in part for sm_100.
    SHOAL_UNROLL
    for (int last = a.rows - 1; last > 0; last -= kCholeskyRows) {
      if (last > k) finish_cholesky_rows(a, uplo, k, last, pivot.reciprocal);
    }
  }
  return status;
}

// Leaves L or L^H in its triangle, or NaN if the factorization failed, and zero in the other.
template <class M, class Index>
SHOAL_INLINE void arrange_factor(M a, Triangle triangle, Index status) {
  using V = ValueOf<M>;
  const auto has_failed = status != Index(0);
  SHOAL_UNROLL
  for (int i = 0; i < a.rows; ++i) {
    a(i, i) = select(has_failed, not_a_number<V>(), a(i, i));
    SHOAL_UNROLL
    for (int j = 0; j < i; ++j) {
      const V entry = select(has_failed, not_a_number<V>(), a(i, j));
      a(i, j) = triangle == Triangle::kLower ? entry : V(0);
      a(j, i) = triangle == Triangle::kLower ? V(0) : conj(entry);
    }
  }
}

}  // namespace shoal::thread
