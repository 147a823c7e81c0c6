// The inverse and the adjugate by a group of lanes: Gauss-Jordan elimination, in place of getri.
#pragma once

#include "shoal/linalg/inverse/row.h"
#include "shoal/linalg/lu/group_permutation.h"
#include "shoal/linalg/lu/group_pivoting.h"

namespace shoal::group {

// Overwrites `tile` with its inverse or adjugate, as `Row` has it, or with the transpose of that
// times `scale`. Returns the status.
template <class Row, bool kIsTransposed = false, class T, int N, int kLanes>
SHOAL_INLINE int gauss_jordan(Tile<T, N, N, kLanes>& tile, Permutation<N, kLanes>& permutation,
                              T scale = T(1)) {
  using Slot = Slots<N, kLanes>;
  Rows<T, N, kLanes> a(tile);
  Row rows[Slot::kCount];
  int status = 0;
  bool odd_permutation = false;

  // Each step rotates the rows left, so that the pivot column is always the first and the loop
  // needs no unrolling.
  SHOAL_NO_UNROLL
  for (int k = 0; k < N; ++k) {
    const PivotStep<Row::kZeroPivot, T, N, kLanes> step(a, k, 0, status);
    odd_permutation = odd_permutation != step.has_exchanged();
    typename Row::Combination combine[Slot::kCount];
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) {
      const RowPosition position{.is_pivot_row = step.is_chosen(s), .is_below = step.is_below(s)};
      combine[s] = rows[s].eliminate(position, a.entry[s][0], step.pivot(), step.quotient(s));
    }
    SHOAL_UNROLL
    for (int j = 1; j < N; ++j) {
      const T other = step.pivot_row(j);
      SHOAL_UNROLL
      for (int s = 0; s < Slot::kCount; ++s) a.entry[s][j - 1] = combine[s](a.entry[s][j], other);
    }
    // Column k is spent, and takes over the identity's column k.
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) {
      a.entry[s][N - 1] = select(step.is_chosen(s), T(1), -combine[s].take);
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
    for (int j = 0; j < N; ++j) {
      if constexpr (kIsTransposed) {
        tile.row(permutation.source(j))[a.position[s]] = normalise(a.entry[s][j]) * scale;
      } else {
        result[permutation.source(j)] = normalise(a.entry[s][j]);
      }
    }
  }
  return status;
}

}  // namespace shoal::group
