// Forward and back substitution where each lane has a whole column, and its group shares the
// matrix.
//
// The steps of a panel share one loop body, which keeps the code small enough to compile quickly.
// Only the panel's own entries of the column then need a choice at run time.
#pragma once

#include "shoal/core/divisor.h"
#include "shoal/core/options.h"
#include "shoal/group/tile.h"

namespace shoal::group {

// Solves for the unknowns in [kFirst, kEnd), which need the same part of each row.
template <Triangle kTriangle, Diagonal kDiagonal, Transpose kTranspose, int kFirst, int kEnd,
          class T, int N, int kLanes>
SHOAL_INLINE void substitute_panel(Tile<T, N, N, kLanes>& tile, T (&x)[N]) {
  constexpr bool kLower = kTriangle == Triangle::kLower;
  constexpr bool kForward = kLower == (kTranspose == Transpose::kNone);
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
    if constexpr (kTranspose == Transpose::kNone) {
      SHOAL_UNROLL
      for (int j = kLeft; j < kRight; ++j) {
        unknown = select(is_off_diagonal(j), subtract_product(unknown, row[j], x[j]), unknown);
      }
    }
    if constexpr (kDiagonal == Diagonal::kStored) {
      unknown = Divisor<T>(oriented<kTranspose>(tile.row(i)[i])).divide(unknown);
    }
    if constexpr (kTranspose != Transpose::kNone) {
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

// Overwrites x with op(T)^-1 x for the given triangle T of `tile`.
template <Triangle kTriangle, Diagonal kDiagonal, Transpose kTranspose, int kPanel, class T, int N,
          int kLanes>
SHOAL_INLINE void substitute_column(Tile<T, N, N, kLanes>& tile, T (&x)[N]) {
  for_each_panel<N, kPanel>([&]<int kDone, int kCount>() {
    constexpr bool kForward = (kTriangle == Triangle::kLower) == (kTranspose == Transpose::kNone);
    constexpr int kFirst = kForward ? kDone : N - kDone - kCount;
    substitute_panel<kTriangle, kDiagonal, kTranspose, kFirst, kFirst + kCount>(tile, x);
  });
}

// Overwrites x with op(L U)^-1 x.
template <Transpose kTranspose, int kPanel, class T, int N, int kLanes>
SHOAL_INLINE void apply_inverse_factors_to_column(Tile<T, N, N, kLanes>& lu, T (&x)[N]) {
  if constexpr (kTranspose == Transpose::kNone) {
    substitute_column<Triangle::kLower, Diagonal::kUnit, kTranspose, kPanel>(lu, x);
    substitute_column<Triangle::kUpper, Diagonal::kStored, kTranspose, kPanel>(lu, x);
  } else {
    substitute_column<Triangle::kUpper, Diagonal::kStored, kTranspose, kPanel>(lu, x);
    substitute_column<Triangle::kLower, Diagonal::kUnit, kTranspose, kPanel>(lu, x);
  }
}

}  // namespace shoal::group
