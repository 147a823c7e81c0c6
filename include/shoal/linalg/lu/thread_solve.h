// getrs by one thread: solving with LU factors.
#pragma once

#include "shoal/blas/trsm/thread.h"
#include "shoal/linalg/lu/thread_pivoting.h"

namespace shoal::thread {

// Overwrites b with op(A)^-1 b, given the factors of A and their `trsms`. `pivots` is null if the
// factorization has none.
template <class M, class Index, class B>
SHOAL_INLINE void solve_with_factors(M factors, const Index* pivots, B b, const Trsms& trsms) {
  const bool permutes_last = is_transposed(trsms.trsm[0].transpose);
  if (pivots != nullptr && !permutes_last) {
    SHOAL_UNROLL
    for (int k = 0; k < b.rows; ++k) exchange_rows(b, k, pivots[k]);
  }
  substitute(factors, b, trsms);
  if (pivots != nullptr && permutes_last) {
    SHOAL_UNROLL
    for (int k = b.rows - 1; k >= 0; --k) exchange_rows(b, k, pivots[k]);
  }
}

// Makes pivots that came from a caller safe to use. An invalid one is replaced, and the last
// diagonal entry becomes NaN, which reaches the whole of every solution.
template <int kMostRows, class M, class Index>
SHOAL_INLINE void accept_pivots(M lu, Index* pivots) {
  using V = ValueOf<M>;
  const int n = lu.rows;
  auto any_invalid = Index(0) != Index(0);
  SHOAL_UNROLL
  for (int k = 0; k < n; ++k) {
    const auto invalid = is_invalid_pivot(pivots[k], n);
    pivots[k] = select(invalid, Index(k), pivots[k]);
    any_invalid = any_invalid || invalid;
  }
  lu(n - 1, n - 1) = select(any_invalid, not_a_number<V>(), lu(n - 1, n - 1));
  make_pivots_point_down<kMostRows>(pivots, lu.rows);
}

}  // namespace shoal::thread
