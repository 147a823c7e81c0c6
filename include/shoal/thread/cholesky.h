// The Cholesky factorization A = L L^H.
#pragma once

#include "shoal/core/hermitian.h"
#include "shoal/thread/matrix.h"

namespace shoal::thread {

// Overwrites the lower triangle of `a` with L, a column at a time. Returns the status.
template <class M>
SHOAL_INLINE auto cholesky(M a, Source source) {
  using V = ValueOf<M>;
  IndexOf<V> status(0);
  SHOAL_UNROLL
  for (int k = 0; k < a.rows; ++k) {
    const auto reduced = [&](int i, V entry) {
      SHOAL_UNROLL
      for (int j = 0; j < k; ++j) entry = subtract_product(entry, a(i, j), conj(a(k, j)));
      return entry;
    };
    const CholeskyPivot<RealOf<V>> pivot(real_part(reduced(k, a(k, k))), k, status);
    a(k, k) = V(pivot.root);
    // From k + 1, NVRTC would unroll this loop only in part for sm_100.
    SHOAL_UNROLL
    for (int i = 0; i < a.rows; ++i) {
      if (i <= k) continue;
      a(i, k) = reduced(i, hermitian_entry(source, a(i, k), a(k, i))) * pivot.reciprocal;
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
