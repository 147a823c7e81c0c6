// trsv by a group of lanes: forward and back substitution for one right-hand side.
#pragma once

#include "shoal/blas/trsm/trsm.h"
#include "shoal/core/divisor.h"
#include "shoal/scope/group/positions.h"
#include "shoal/scope/group/tile.h"

namespace shoal::group {

// Row i of op(tile).
template <Transpose kTranspose, template <class, int, int, int> class Square, class T, int N,
          int kLanes>
SHOAL_INLINE void read_oriented_row(Square<T, N, N, kLanes>& tile, int i, T (&row)[N]) {
  if constexpr (!is_transposed(kTranspose)) tile.read_row(i, row);
  SHOAL_UNROLL
  for (int j = 0; j < N; ++j) {
    row[j] = oriented<kTranspose>(is_transposed(kTranspose) ? tile.row(j)[i] : row[j]);
  }
}

// Overwrites x, dealt out like the rows, with op(T)^-1 x for a triangle T of `tile`.
template <Trsm kTrsm, template <class, int, int, int> class Square, class T, int N, int kLanes>
SHOAL_INLINE void substitute(Square<T, N, N, kLanes>& tile, T (&x)[Slots<N, kLanes>::kCount]) {
  using Slot = Slots<N, kLanes>;
  constexpr Transpose kTranspose = kTrsm.transpose;
  constexpr bool kForward = kTrsm.is_forward();

  // Entries of the other triangle are never used, so the compiler drops most of their loads.
  T entry[Slot::kCount][N];
  Divisor<T> by_diagonal[Slot::kCount];
  SHOAL_UNROLL
  for (int s = 0; s < Slot::kCount; ++s) {
    const int i = Slot::row_or_last(s);
    read_oriented_row<kTranspose>(tile, i, entry[s]);
    by_diagonal[s] = Divisor<T>(oriented<kTranspose>(tile.row(i)[i]));
  }
  const auto solution = [&](int s) {
    return kTrsm.diagonal == Diagonal::kUnit ? x[s] : by_diagonal[s].divide(x[s]);
  };

  SHOAL_UNROLL
  for (int step = 0; step < N; ++step) {
    // With N - 1 as its bound, NVRTC does not unroll this loop for 32 complex128 rows.
    if (step == N - 1) continue;
    const int k = kForward ? step : N - 1 - step;
    const int owner = k / kLanes;
    const T known = Group<kLanes>::broadcast(solution(owner), k % kLanes);
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) {
      if (kForward ? s < owner : s > owner) continue;
      const bool pending = s != owner || (kForward ? Slot::row(s) > k : Slot::row(s) < k);
      x[s] = select(pending, subtract_product(x[s], entry[s][k], known), x[s]);
    }
  }
  SHOAL_UNROLL
  for (int s = 0; s < Slot::kCount; ++s) x[s] = solution(s);
}

}  // namespace shoal::group
