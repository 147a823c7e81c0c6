// What a team does to every entry of a square matrix. Each function ends with the team in step.
#pragma once

#include "shoal/core/scaled.h"
#include "shoal/scope/team/team.h"

namespace shoal::team {

template <class V>
constexpr bool kIsComplex = !kIsSame<V, RealOf<V>>;

// Whether it is a CPU's SIMD type, which holds several matrices.
template <class V>
constexpr bool kIsPack = !kIsSame<RealOf<V>, ScalarOf<V>>;

// The exponent field of an infinity or a NaN.
template <class V>
constexpr int kNotFinite = 2 * Format<ScalarOf<V>>::kBias + 1;

// An iteration gets a matrix whose largest entry has about this exponent. That leaves most of the
// format's range to small values, and still the square of the matrix's norm cannot overflow.
template <class V>
constexpr int kWorkingExponent = kExponentLimit<V> / 2 - 11;

template <class R>
SHOAL_INLINE R unit_roundoff() {
  return power_of_two<R>(IndexOf<R>(-Format<ScalarOf<R>>::kFractionBits - 1));
}

// Whether a mask that is the same in all the team's lanes holds for a matrix that keeps step.
template <class Team, class V>
SHOAL_INLINE bool holds_for_any(auto mask) {
  return Team::any(highest(select(mask, IndexOf<V>(1), IndexOf<V>(0))) > 0);
}

// Adjacent lanes take adjacent columns, and a team with more lanes than that takes several rows.
template <class Team>
SHOAL_INLINE void for_each_entry(int n, auto visit) {
  const int rows = Team::kLanes > n ? Team::kLanes / n : 1;
  const int top = rows > 1 ? Team::lane() / n : 0;
  SHOAL_UNROLL_SOME
  for (int i = top; i < n && top < rows; i += rows) {
    for (int j = Team::lane() - top * n; j < n; j += Team::kLanes) visit(i, j);
  }
  Team::sync();
}

template <class Team, class V>
SHOAL_INLINE IndexOf<V> largest_field(Matrix<V> a, int n) {
  IndexOf<V> field(0);
  for_each_entry<Team>(n,
                       [&](int i, int j) { field = max(field, largest_exponent_field(a(i, j))); });
  return Team::max(field);
}

template <class Team, class V>
SHOAL_INLINE void scale_entries(Matrix<V> a, int n, RealOf<V> factor) {
  for_each_entry<Team>(n, [&](int i, int j) { a(i, j) = a(i, j) * factor; });
}

}  // namespace shoal::team
