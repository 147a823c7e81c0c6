// Sub-blocks of a triangle T, applied by one thread to values in its registers.
#pragma once

#include "shoal/blas/trsm/trsm.h"
#include "shoal/core/divisor.h"
#include "shoal/scope/block/matrix.h"

namespace shoal::block {

// Calls `visit(r, c, op(T)(i + r, k + c))` over a sub-block of kRows x kDepth, in the solve's
// direction. Either way it reads along the rows of `a`.
template <Trsm kTrsm, int kRows, int kDepth, class Matrix, class Visit>
SHOAL_INLINE void for_each_entry(Matrix a, int i, int k, Visit visit) {
  constexpr bool kIsTransposed = is_transposed(kTrsm.transpose);
  constexpr bool kIsForward = kTrsm.is_forward();
  constexpr int kLines = kIsTransposed ? kDepth : kRows;
  constexpr int kLength = kIsTransposed ? kRows : kDepth;
  SHOAL_UNROLL
  for (int outer = 0; outer < kLines; ++outer) {
    const int line = kIsForward ? outer : kLines - 1 - outer;
    typename Matrix::T values[kLength];
    load_vector<Matrix::kStride>(kIsTransposed ? a.at(k, i, line) : a.at(i, k, line), values);
    SHOAL_UNROLL
    for (int inner = 0; inner < kLength; ++inner) {
      const int place = kIsForward ? inner : kLength - 1 - inner;
      visit(kIsTransposed ? place : line, kIsTransposed ? line : place,
            oriented<kTrsm.transpose>(values[place]));
    }
  }
}

// Solves with the sub-block on the diagonal that starts at `first`.
template <Trsm kTrsm, class Matrix, class T, int kRows>
SHOAL_INLINE void solve_subblock(Matrix a, int first, T (&x)[kRows]) {
  constexpr bool kIsForward = kTrsm.is_forward();
  for_each_entry<kTrsm, kRows, kRows>(a, first, first, [&](int r, int c, T entry) {
    if (kIsForward ? c < r : c > r) x[r] = subtract_product(x[r], entry, x[c]);
    if (c == r && kTrsm.diagonal == Diagonal::kStored) x[r] = Divisor<T>(entry).divide(x[r]);
  });
}

}  // namespace shoal::block
