// trsm by a group of lanes: each has a whole right-hand side, and they share the matrix.
//
// The steps of a panel share one loop body, which keeps the code small enough to compile quickly.
// Only the panel's own entries of the column then need a choice at run time.
#pragma once

#include "shoal/blas/trsm/trsm.h"
#include "shoal/core/divisor.h"
#include "shoal/scope/group/tile.h"

namespace shoal::group {

// Solves for the unknowns in [kFirst, kEnd), which need the same part of each row.
template <Trsm kTrsm, int kFirst, int kEnd, template <class, int, int, int> class Square, class T,
          int N, int kLanes>
SHOAL_INLINE void substitute_panel(Square<T, N, N, kLanes>& tile, T (&x)[N]) {
  constexpr Transpose kTranspose = kTrsm.transpose;
  constexpr bool kLower = kTrsm.triangle == Triangle::kLower;
  constexpr bool kForward = kTrsm.is_forward();
  constexpr int kLeft = kLower ? 0 : kFirst;
  constexpr int kRight = kLower ? kEnd : N;

  SHOAL_NO_UNROLL
  for (int step = 0; step < kEnd - kFirst; ++step) {
    const int i = kForward ? kFirst + step : kEnd - 1 - step;
    const auto is_off_diagonal = [i](int j) {
      return j < kFirst || j >= kEnd || (kLower ? j < i : j > i);
    };
    T row[N];
    tile.template read_row<kLeft, kRight>(i, row);
    T unknown = x[kFirst];
    SHOAL_UNROLL
    for (int j = kFirst + 1; j < kEnd; ++j) unknown = select(j == i, x[j], unknown);

    // A row of T gathers the earlier unknowns, and a row of its transpose feeds the later ones.
    if constexpr (!is_transposed(kTranspose)) {
      SHOAL_UNROLL
      for (int j = kLeft; j < kRight; ++j) {
        unknown = select(is_off_diagonal(j),
                         subtract_product(unknown, oriented<kTranspose>(row[j]), x[j]), unknown);
      }
    }
    if constexpr (kTrsm.diagonal == Diagonal::kStored) {
      unknown = Divisor<T>(oriented<kTranspose>(tile.row(i)[i])).divide(unknown);
    }
    if constexpr (is_transposed(kTranspose)) {
      SHOAL_UNROLL
      for (int j = kLeft; j < kRight; ++j) {
        x[j] = select(is_off_diagonal(j),
                      subtract_product(x[j], oriented<kTranspose>(row[j]), unknown), x[j]);
      }
    }
    SHOAL_UNROLL
    for (int j = kFirst; j < kEnd; ++j) x[j] = select(j == i, unknown, x[j]);
  }
}

// Overwrites x with op(T)^-1 x for a triangle T of `tile`.
template <Trsm kTrsm, int kPanel, template <class, int, int, int> class Square, class T, int N,
          int kLanes>
SHOAL_INLINE void substitute_column(Square<T, N, N, kLanes>& tile, T (&x)[N]) {
  for_each_panel<N, kPanel>([&]<int kDone, int kCount>() {
    constexpr int kFirst = kTrsm.is_forward() ? kDone : N - kDone - kCount;
    substitute_panel<kTrsm, kFirst, kFirst + kCount>(tile, x);
  });
}

}  // namespace shoal::group
