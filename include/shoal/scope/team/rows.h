// What a team does to a matrix's rows.
#pragma once

#include "shoal/core/scaled.h"
#include "shoal/scope/team/team.h"

namespace shoal::team {

// The exponent field of the largest entry in row i, from column `begin` to `end`.
template <class V>
SHOAL_INLINE IndexOf<V> row_field(Matrix<V> a, int i, int begin, int end) {
  IndexOf<V> field(0);
  SHOAL_UNROLL_SOME
  for (int j = begin; j < end; ++j) field = max(field, largest_exponent_field(a(i, j)));
  return field;
}

// Exchanges row k with one that is not above it. A lane keeps to the same columns in every call.
template <class Team, class V>
SHOAL_INLINE void exchange_rows(Matrix<V> a, int k, IndexOf<V> other, int begin, int end) {
  using Index = IndexOf<V>;
  SHOAL_NO_UNROLL
  for (int i = highest(other); i > k; i = highest(other)) {
    const auto is_chosen = other == Index(i);
    for_each<Team>(begin, end, [&](int j) {
      const V upper = a(k, j);
      const V lower = a(i, j);
      a(k, j) = select(is_chosen, lower, upper);
      a(i, j) = select(is_chosen, upper, lower);
    });
    // One matrix needs one round. Not told so, NVRTC adds an endless loop that is never entered,
    // and then ptxas can drop the instructions that reconverge a wave, anywhere in the kernel.
    if constexpr (kIsSame<Index, int>) break;
    other = select(is_chosen, Index(0), other);
  }
}

// Undoes in the rows of z the exchanges of each k in [begin, end) with `pivot(k)`, like laswp.
template <class Team, class V, class Pivots>
SHOAL_INLINE void undo_exchanges(Matrix<V> z, int columns, int begin, int end, Pivots pivot) {
  SHOAL_NO_UNROLL
  for (int k = end - 1; k >= begin; --k) exchange_rows<Team>(z, k, pivot(k), 0, columns);
  Team::sync();
}

}  // namespace shoal::team
