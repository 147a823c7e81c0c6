// Gaussian elimination with partial pivoting, by a group of lanes.
//
// Unrolling all n steps would give n^2 code, which is slow to compile and to fetch. So the steps of
// a panel share one loop body: each rotates the unfinished columns left, which costs nothing, and
// finds its pivot column in the same registers.
#pragma once

#include "shoal/core/divisor.h"
#include "shoal/group/rows.h"

namespace shoal::group {

// Steps kFirst to kFirst + kSteps - 1.
template <int kFirst, int kSteps, class T, int N, int kLanes, class Observe>
SHOAL_INLINE void eliminate_panel(Rows<T, N, kLanes>& a, Tile<T, N, N, kLanes>& tile,
                                  Observe& observe) {
  constexpr int kSlots = Slots<N, kLanes>::kCount;
  SHOAL_NO_UNROLL
  for (int step = 0; step < kSteps; ++step) {
    const int k = kFirst + step;
    const Pivot pivot = a.choose_pivot(k, kFirst);
    T pivot_row[N];
    a.template share_row<kFirst>(k, pivot.lane, pivot_row, tile);
    observe(k, pivot.position, pivot_row[kFirst]);

    // Finished columns wait at the far end, and finished rows in their lanes. Subtracting zero
    // from them costs less than a branch.
    SHOAL_UNROLL
    for (int j = N - kSteps + 1; j < N; ++j)
      pivot_row[j] = select(j < N - step, pivot_row[j], T(0));

    const auto by_pivot = divisor_unless_zero(pivot_row[kFirst]);
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      T(&row)[N] = a.entry[s];
      const bool below = a.position[s] > k;
      const T multiplier = select(below, by_pivot.divide(row[kFirst]), T(0));
      const T finished = select(below, multiplier, row[kFirst]);
      SHOAL_UNROLL
      for (int j = kFirst + 1; j < N; ++j) {
        row[j - 1] = subtract_product(row[j], multiplier, pivot_row[j]);
      }
      row[N - 1] = finished;
    }
  }

  // Undoing the rotation only renames registers.
  SHOAL_UNROLL
  for (int s = 0; s < kSlots; ++s) {
    T(&row)[N] = a.entry[s];
    T panel[kSteps];
    SHOAL_UNROLL
    for (int j = 0; j < kSteps; ++j) panel[j] = row[N - kSteps + j];
    SHOAL_UNROLL
    for (int j = N - 1; j >= kFirst + kSteps; --j) row[j] = row[j - kSteps];
    SHOAL_UNROLL
    for (int j = 0; j < kSteps; ++j) row[kFirst + j] = panel[j];
  }
}

// Overwrites `a` with its LU factors, in panels of `kPanel` columns. At each step, every lane
// calls `observe(k, position the pivot came from, pivot)`.
template <int kPanel, class T, int N, int kLanes, class Observe>
SHOAL_INLINE void lu_factor(Rows<T, N, kLanes>& a, Tile<T, N, N, kLanes>& tile, Observe observe) {
  for_each_panel<N, kPanel>(
      [&]<int kFirst, int kSteps>() { eliminate_panel<kFirst, kSteps>(a, tile, observe); });
  wave::sync();
}

}  // namespace shoal::group
