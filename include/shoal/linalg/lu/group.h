// getf2 by a group of lanes: Gaussian elimination with partial pivoting.
//
// Unrolling all n steps would give n^2 code, which is slow to compile and to fetch. So the steps of
// a panel share one loop body: each rotates the unfinished columns left, which costs nothing, and
// finds its pivot column in the same registers.
#pragma once

#include "shoal/linalg/lu/group_pivoting.h"

namespace shoal::group {

// Steps kFirst to kFirst + kSteps - 1.
template <int kFirst, int kSteps, class T, int N, int kLanes, class Observe>
SHOAL_INLINE void eliminate_panel(Rows<T, N, kLanes>& a, int& status, Observe& observe) {
  constexpr int kSlots = Slots<N, kLanes>::kCount;
  SHOAL_NO_UNROLL
  for (int k = kFirst; k < kFirst + kSteps; ++k) {
    const PivotStep<ZeroPivot::kKeep, T, N, kLanes> step(a, k, kFirst, status);
    observe(step);

    // Finished rows wait in their lanes, and finished columns at the far end. Subtracting zero
    // from them costs less than a branch.
    T multiplier[kSlots];
    T finished[kSlots];
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      multiplier[s] = select(step.is_below(s), step.quotient(s), T(0));
      finished[s] = select(step.is_below(s), step.quotient(s), a.entry[s][kFirst]);
    }
    SHOAL_UNROLL
    for (int j = kFirst + 1; j < N; ++j) {
      const bool is_unfinished = j + kSteps <= N || j + k - kFirst < N;
      const T above = select(is_unfinished, step.pivot_row(j), T(0));
      SHOAL_UNROLL
      for (int s = 0; s < kSlots; ++s) {
        a.entry[s][j - 1] = subtract_product(a.entry[s][j], multiplier[s], above);
      }
    }
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) a.entry[s][N - 1] = finished[s];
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

// Overwrites `a` with its LU factors, in panels of `kPanel` columns, and returns the status. Every
// lane calls `observe(step)` with each PivotStep.
template <int kPanel, class T, int N, int kLanes, class Observe>
SHOAL_INLINE int lu_factor(Rows<T, N, kLanes>& a, Observe observe) {
  int status = 0;
  for_each_panel<N, kPanel>(
      [&]<int kFirst, int kSteps>() { eliminate_panel<kFirst, kSteps>(a, status, observe); });
  return status;
}

// Destroys `a`.
template <int kPanel, class T, int N, int kLanes>
SHOAL_INLINE Scaled<T> determinant(Rows<T, N, kLanes>& a) {
  constexpr int kSlots = Slots<N, kLanes>::kCount;
  T pivots[kSlots];
  SHOAL_UNROLL
  for (int s = 0; s < kSlots; ++s) pivots[s] = T(1);
  bool odd_permutation = false;
  lu_factor<kPanel>(a, [&](const auto& step) {
    odd_permutation = odd_permutation != step.has_exchanged();
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) pivots[s] = select(step.is_chosen(s), step.pivot(), pivots[s]);
  });

  Scaled<T> product = Scaled<T>::split(pivots[0]);
  SHOAL_UNROLL
  for (int s = 1; s < kSlots; ++s) product = product.times(pivots[s]);
  product = Group<kLanes>::reduce(product, [](Scaled<T> x, Scaled<T> y) { return x.times(y); });
  product.mantissa = select(odd_permutation, -product.mantissa, product.mantissa);
  return product;
}

}  // namespace shoal::group
