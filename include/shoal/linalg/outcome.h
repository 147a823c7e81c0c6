// How a decomposition undoes its scaling, and fails without a branch.
//
// Its scratch has two real numbers, and each result is multiplied by one of them. `scale()` undoes
// the scaling of the matrix, and `unit()` is 1. Both are NaN after a failure.
#pragma once

#include "shoal/core/scaled.h"

namespace shoal::team {

// The matrix has been divided by 2^exponent.
template <class Team, class V>
SHOAL_INLINE void record_scaling(auto scratch, auto is_finite, IndexOf<V> exponent) {
  if (Team::lane() == 0) {
    scratch.unit() = select(is_finite, RealOf<V>(1), not_a_number<RealOf<V>>());
    scratch.scale() = scratch.unit() * power_of_two<V>(exponent);
  }
}

template <class Team, class V>
SHOAL_INLINE void record_convergence(auto scratch, auto has_converged) {
  if (Team::lane() == 0) {
    scratch.unit() = select(has_converged, scratch.unit(), not_a_number<RealOf<V>>());
    scratch.scale() = scratch.scale() * scratch.unit();
  }
}

}  // namespace shoal::team
