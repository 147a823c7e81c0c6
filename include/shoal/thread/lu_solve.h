// Solving with LU factors.
#pragma once

#include "shoal/thread/pivoting.h"
#include "shoal/thread/triangular.h"

namespace shoal::thread {

// Overwrites b with op(L U)^-1 b.
template <class M, class B>
SHOAL_INLINE void apply_inverse_factors(M lu, B b, Transpose transpose) {
  if (transpose == Transpose::kNone) {
    substitute<Triangle::kLower, Diagonal::kUnit>(lu, b);
    substitute<Triangle::kUpper, Diagonal::kStored>(lu, b);
    return;
  }
  const auto conjugate = [](ValueOf<B> x) { return conj(x); };
  if (transpose == Transpose::kConjugate) transform(b, conjugate);
  substitute_transposed<Triangle::kUpper, Diagonal::kStored>(lu, b);
  substitute_transposed<Triangle::kLower, Diagonal::kUnit>(lu, b);
  if (transpose == Transpose::kConjugate) transform(b, conjugate);
}

// Overwrites b with op(A)^-1 b, given what `lu_factor` made of A.
template <class M, class Index, class B>
SHOAL_INLINE void lu_solve(M lu, const Index* pivots, B b, Transpose transpose) {
  if (transpose == Transpose::kNone) {
    SHOAL_UNROLL
    for (int k = 0; k < b.rows; ++k) exchange_rows(b, k, pivots[k]);
  }
  apply_inverse_factors(lu, b, transpose);
  if (transpose != Transpose::kNone) {
    SHOAL_UNROLL
    for (int k = b.rows - 1; k >= 0; --k) exchange_rows(b, k, pivots[k]);
  }
}

// Makes pivots that came from a caller safe to use. An invalid one is replaced, and the last
// diagonal entry becomes NaN, which reaches the whole of every solution.
template <class M, class Index>
SHOAL_INLINE void poison_invalid_pivots(M lu, Index* pivots) {
  using V = ValueOf<M>;
  const int n = lu.rows;
  auto any_invalid = Index(0) != Index(0);
  SHOAL_UNROLL
  for (int k = 0; k < n; ++k) {
    const auto invalid = is_invalid_pivot(pivots[k], k, n);
    pivots[k] = select(invalid, Index(k), pivots[k]);
    any_invalid = any_invalid || invalid;
  }
  lu(n - 1, n - 1) = select(any_invalid, not_a_number<V>(), lu(n - 1, n - 1));
}

}  // namespace shoal::thread
