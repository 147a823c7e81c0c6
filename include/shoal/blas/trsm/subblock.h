// Small pieces of a triangle T, applied by one thread to values in its registers.
#pragma once

#include "shoal/blas/trsm/trsm.h"
#include "shoal/core/divisor.h"
#include "shoal/scope/block/matrix.h"

namespace shoal::block {

// Calls `visit(r, c, op(T)(i + r, k + c))` over a piece of kRows x kDepth, in the sweep's
// direction. Either way it reads along the rows of `a`.
template <Sweep kSweep, int kRows, int kDepth, class Matrix, class Visit>
SHOAL_INLINE void for_each_entry(Matrix a, int i, int k, Visit visit) {
  constexpr bool kIsTurned = is_transposed(kSweep.transpose);
  constexpr bool kIsForward = kSweep.is_forward();
  constexpr int kLines = kIsTurned ? kDepth : kRows;
  constexpr int kRun = kIsTurned ? kRows : kDepth;
  SHOAL_UNROLL
  for (int outer = 0; outer < kLines; ++outer) {
    const int line = kIsForward ? outer : kLines - 1 - outer;
    typename Matrix::T run[kRun];
    read_run<Matrix::kStride>(kIsTurned ? a.at(k, i, line) : a.at(i, k, line), run);
    SHOAL_UNROLL
    for (int inner = 0; inner < kRun; ++inner) {
      const int place = kIsForward ? inner : kRun - 1 - inner;
      visit(kIsTurned ? place : line, kIsTurned ? line : place,
            oriented<kSweep.transpose>(run[place]));
    }
  }
}

// Solves with the piece on the diagonal that starts at `first`.
template <Sweep kSweep, class Matrix, class T, int kRows>
SHOAL_INLINE void solve_piece(Matrix a, int first, T (&x)[kRows]) {
  constexpr bool kIsForward = kSweep.is_forward();
  for_each_entry<kSweep, kRows, kRows>(a, first, first, [&](int r, int c, T entry) {
    if (kIsForward ? c < r : c > r) x[r] = subtract_product(x[r], entry, x[c]);
    if (c == r && kSweep.diagonal == Diagonal::kStored) x[r] = Divisor<T>(entry).divide(x[r]);
  });
}

}  // namespace shoal::block
