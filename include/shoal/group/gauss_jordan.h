// The inverse and the adjugate, by a group of lanes.
#pragma once

#include "shoal/core/determinant.h"
#include "shoal/core/jordan_row.h"
#include "shoal/group/permutation.h"

namespace shoal::group {

// Overwrites `tile` with its inverse or adjugate, as `Row` has it. Returns the status.
template <class Row, class T, int N, int kLanes>
SHOAL_INLINE int gauss_jordan(Tile<T, N, N, kLanes>& tile, Permutation<N, kLanes>& permutation) {
  using Slot = Slots<N, kLanes>;
  Rows<T, N, kLanes> a(tile);
  Row rows[Slot::kCount];
  int status = 0;
  bool odd_permutation = false;

  // Each step rotates the rows left, so that the pivot column is always the first and the loop
  // needs no unrolling.
  SHOAL_NO_UNROLL
  for (int k = 0; k < N; ++k) {
    const Pivot choice = a.choose_pivot(k, 0);
    odd_permutation = odd_permutation != (choice.position != k);
    T pivot_row[N];
    a.template share_row<0>(k, choice.lane, pivot_row, tile);
    const T pivot = pivot_row[0];
    status = extend_status(status, pivot, k);

    const auto by_pivot = Row::divisor(pivot);
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) {
      const Standing standing{.above = a.position[s]<k, .below = a.position[s]> k};
      const auto combine = rows[s].meet(standing, a.entry[s][0], pivot, by_pivot);
      SHOAL_UNROLL
      for (int j = 1; j < N; ++j) a.entry[s][j - 1] = combine(a.entry[s][j], pivot_row[j]);
      // Column k is spent, and takes over the identity's column k.
      a.entry[s][N - 1] = select(a.position[s] == k, T(1), -combine.take);
    }
  }

  // That was the inverse of the permuted matrix, so its columns are out of order.
  permutation.record(a.position);
  SHOAL_UNROLL
  for (int s = 0; s < Slot::kCount; ++s) {
    if (!Slot::exists(s)) continue;
    const auto normalise = rows[s].normaliser(odd_permutation);
    T* result = tile.row(a.position[s]);
    SHOAL_UNROLL
    for (int j = 0; j < N; ++j) result[permutation.source(j)] = normalise(a.entry[s][j]);
  }
  return status;
}

}  // namespace shoal::group
