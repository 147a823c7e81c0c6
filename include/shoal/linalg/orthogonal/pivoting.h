// Pivoting for the reduction of a graded matrix, as Powell and Reid do for QR.
//
// A reflection whose vector starts with a small entry all but exchanges two rows, and leaves the
// rounding errors of the large row in the small one. So the largest entry is first brought to the
// head, exactly. Unlike sorting the rows beforehand, this keeps a matrix's zeros.
#pragma once

#include "shoal/scope/team/rows.h"

namespace shoal::team {

// A matrix is graded if a row or column is this many binades below its largest entry.
constexpr int kGradedBinades = 4;

// An entry stays at the head unless another is larger by more binades than this.
constexpr int kPivotSlack = 1;

// More than any matrix has rows, so that one integer can hold a row and something else.
constexpr int kRowLimit = 1024;

// Whether a matrix is graded, given how many binades each lane has seen its rows or columns span.
template <class Team, class Index>
struct Grading {
  Index is_graded;
  bool has_any;  // among the matrices that keep step

  SHOAL_INLINE explicit Grading(Index binades)
      : is_graded(select(Team::max(binades) < Index(kGradedBinades), Index(0), Index(1))),
        has_any(Team::any(highest(is_graded) > 0)) {}
};

template <class Index>
struct Pivot {
  Index row;
  Index field;  // 0 if every candidate is zero
};

// The first row in [k, end) with the largest exponent `field(i)`, or k if the matrix is not graded.
template <class Team, class Index, class Field>
SHOAL_INLINE Pivot<Index> find_pivot(Grading<Team, Index> grading, int k, int end, Field field) {
  const Index limit(kRowLimit);
  Index best(0);
  for_each<Team>(k, end, [&](int i) { best = max(best, field(i) * limit + Index(end - i)); });
  best = Team::max(best);
  const Index largest = best / limit;
  const auto moves = field(k) + Index(kPivotSlack) < largest * grading.is_graded;
  const Index row = select(moves, Index(end) - (best - largest * limit), Index(k));
  Team::sync();
  return {row, largest};
}

}  // namespace shoal::team
