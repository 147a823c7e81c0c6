// Balancing, as by gebal and gebak: an exact similarity that makes eigenvalues less sensitive.
#pragma once

#include "shoal/linalg/outcome.h"
#include "shoal/linalg/schur/scratch.h"
#include "shoal/scope/team/rows.h"

namespace shoal::team {

// A row and its column are scaled if their largest entries are so many binades apart.
constexpr int kUnbalancedBinades = 3;

// A long chain of graded rows passes its scaling on by one row in each sweep.
constexpr int kMostBalancingSweeps = 256;

// The rows whose eigenvalues no permutation reveals.
template <class Index>
struct Core {
  Index begin;
  Index end;

  SHOAL_INLINE auto has(int i) const { return Index(i) >= begin && Index(i) < end; }
};

// The matrix with its rows, and its columns, in reverse order.
template <class V>
SHOAL_INLINE Matrix<V> reversed(Matrix<V> a, int n) {
  return {&a(n - 1, n - 1), -a.row_stride, -a.column_stride};
}

// Brings to the front, one by one, those columns before `end` that are zero off the diagonal in all
// the rows that remain. Returns how many there are.
template <class Team, class V>
SHOAL_INLINE IndexOf<V> isolate_columns(Matrix<V> a, int n, IndexOf<V> end, IndexOf<V>* pivots) {
  using Index = IndexOf<V>;
  Index count(0);
  SHOAL_NO_UNROLL
  for (int k = 0; k < n; ++k) {
    Index found(0);  // counted from the end
    for_each<Team>(k, n, [&](int j) {
      const Index field =
          max(row_field(a.transposed(), j, k, j), row_field(a.transposed(), j, j + 1, n));
      found = max(found, select(field == Index(0) && Index(j) < end, Index(n - j), Index(0)));
    });
    found = Team::max(found);
    Team::sync();
    const auto moves = count == Index(k) && found > Index(0);
    if (!holds_for_any<Team, V>(moves)) break;
    const Index pivot = select(moves, Index(n) - found, Index(k));
    count = select(moves, Index(k + 1), count);
    if (Team::lane() == 0) pivots[k] = pivot;
    exchange_rows<Team>(a, k, pivot, 0, n);
    Team::sync();
    exchange_rows<Team>(a.transposed(), k, pivot, 0, n);
    Team::sync();
  }
  return count;
}

template <class Team, class V>
SHOAL_INLINE Core<IndexOf<V>> isolate_eigenvalues(SchurScratch<V> scratch) {
  using Index = IndexOf<V>;
  const int n = scratch.n;
  const Index end = Index(n) - isolate_columns<Team>(reversed(scratch.t(), n).transposed(), n,
                                                     Index(n), scratch.pivots(1));
  return {isolate_columns<Team>(scratch.t(), n, end, scratch.pivots(0)), end};
}

// Scales the core's rows and columns by powers of two, whose exponents stay within `limit`. The
// diagonal counts towards their sizes, as James, Langou and Lowery advise: a matrix that it already
// dominates would gain nothing, and its eigenvectors would suffer.
template <class Team, class V>
SHOAL_INLINE void equilibrate(SchurScratch<V> scratch, Core<IndexOf<V>> core, IndexOf<V> limit) {
  using Index = IndexOf<V>;
  const int n = scratch.n;
  const Matrix<V> a = scratch.t();
  const auto field_at = [&](int i, int j, int along) {
    return select(core.has(along), largest_exponent_field(a(i, j)), Index(0));
  };
  const auto find_step = [&](int i, Index row, Index column) {
    const Index excess = row - column;
    const auto is_due = core.has(i) && max(excess, -excess) >= Index(kUnbalancedBinades);
    const Index sum = scratch.exponents()[i] + select(is_due, excess >> Index(1), Index(0));
    return max(min(sum, limit), -limit) - scratch.exponents()[i];
  };

  SHOAL_NO_UNROLL
  for (int sweep = 0; sweep < kMostBalancingSweeps; ++sweep) {
    // Most matrices need nothing, which the lanes can find out without waiting for one another.
    Index largest_step(0);
    for_each<Team>(0, n, [&](int i) {
      Index row(0);
      Index column(0);
      SHOAL_UNROLL_SOME
      for (int j = 0; j < n; ++j) {
        row = max(row, field_at(i, j, j));
        column = max(column, field_at(j, i, j));
      }
      const Index step = find_step(i, row, column);
      largest_step = max(largest_step, max(step, -step));
    });
    if (!Team::any(highest(Team::max(largest_step)) > 0)) break;

    SHOAL_NO_UNROLL
    for (int i = 0; i < n; ++i) {
      Index row(0);
      Index column(0);
      for_each<Team>(0, n, [&](int j) {
        row = max(row, field_at(i, j, j));
        column = max(column, field_at(j, i, j));
      });
      row = Team::max(row);
      const Index step = find_step(i, row, Team::max(column));
      Team::sync();
      for_each<Team>(0, n, [&](int j) {
        if (j == i) {
          scratch.exponents()[i] = scratch.exponents()[i] + step;
        } else {
          a(i, j) = a(i, j) * power_of_two<V>(-step);
          a(j, i) = a(j, i) * power_of_two<V>(step);
        }
      });
      Team::sync();
    }
  }
}

// Also brings t to kWorkingExponent. If it is not finite it becomes zero, and has failed.
template <class Team, class V>
SHOAL_INLINE void balance(SchurScratch<V> scratch, bool may_scale) {
  using R = RealOf<V>;
  using Index = IndexOf<V>;
  const int n = scratch.n;
  const Matrix<V> a = scratch.t();
  for_each<Team>(0, n, [&](int i) {
    scratch.pivots(0)[i] = scratch.pivots(1)[i] = Index(i);
    scratch.exponents()[i] = Index(0);
  });
  Index field = largest_field<Team>(a, n);
  const auto is_finite = field < Index(kNotFinite<V>);
  const Core<Index> core = isolate_eigenvalues<Team>(scratch);
  const Index limit(kExponentLimit<V>);
  if (may_scale) {
    // An entry outside the core may grow, and must not overflow.
    const auto is_whole = core.end - core.begin == Index(n);
    const Index headroom = max(Index(kNotFinite<V> - 1) - field, Index(0));
    equilibrate<Team>(scratch, core,
                      min(limit >> Index(1), select(is_whole && is_finite, limit, headroom)));
    field = largest_field<Team>(a, n);
  }

  const Index exponent = max(exponent_from_field<V>(field) - Index(kWorkingExponent<V>), -limit);
  const R factor = power_of_two<V>(-exponent);
  for_each_entry<Team>(n,
                       [&](int i, int j) { a(i, j) = select(is_finite, a(i, j) * factor, V(0)); });
  record_scaling<Team, V>(scratch, is_finite, exponent);
}

// Makes z that of the matrix that was given. This commutes with all that is done to its columns.
template <class Team, class V>
SHOAL_INLINE void undo_balancing(SchurScratch<V> scratch) {
  const int n = scratch.n;
  const Matrix<V> z = scratch.z();
  for_each_entry<Team>(
      n, [&](int i, int j) { z(i, j) = z(i, j) * power_of_two<V>(scratch.exponents()[i]); });
  undo_exchanges<Team>(z, n, 0, n, [&](int k) { return scratch.pivots(0)[k]; });
  undo_exchanges<Team>(reversed(z, n), n, 0, n, [&](int k) { return scratch.pivots(1)[k]; });
}

}  // namespace shoal::team
