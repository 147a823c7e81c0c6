// What the QR iterations for eigenvalues and for singular values have in common.
//
// One lane sweeps down the two diagonals, and leaves its rotations in memory. Then every lane
// applies them to its rows of the vectors. The matrix has been scaled to kWorkingExponent.
//
// Plain sweeps serve nearly every matrix. One whose small values they would spoil gets careful
// sweeps, which cost more. The choice is made once, so a plain sweep pays nothing for it.
#pragma once

#include "shoal/linalg/orthogonal/scratch.h"

namespace shoal::team {

// LAPACK's bound. About two sweeps for each value are usual.
constexpr int kMostSweepsPerValue = 30;

// Where the range is extreme a bulge can underflow, and careful sweeps stall. Plain ones take over.
constexpr int kMostCarefulSweepsPerValue = 15;

// Steps of a sweep that share one loop body. A small team's sweeps are too short to gain.
template <class Team, class Care>
constexpr int kSweepUnrolling = Team::kLanes < 16 || Care::kIsCareful ? 1 : 2;

// Smaller entries count as zero in plain sweeps. A bulge is at least the product of two entries
// over the norm, so it cannot underflow.
template <class R>
SHOAL_INLINE R plain_floor() {
  return power_of_two<R>(IndexOf<R>(-(kExponentLimit<R> + 2) / 4));
}

// The kind of a sweep. Matrices that keep step share that too, so a careful sweep must
// give one that does not need it the bits of a plain sweep.
template <class R, bool kCareful>
struct Care {
  static constexpr bool kIsCareful = kCareful;
  IndexOf<R> is_needed;

  // What a matrix that needs care gets, and what the others get.
  SHOAL_INLINE R choose(R careful, R plain) const {
    if constexpr (kIsCareful) return select(is_needed == IndexOf<R>(0), plain, careful);
    return plain;
  }
};

// The rows from `first` to `last`, among which no entry beside the diagonal is zero.
template <class R>
struct Unreduced {
  IndexOf<R> first;
  IndexOf<R> last;  // 0 if the whole matrix is diagonal

  // The 2 x 2 matrix at its end has these on its diagonal, and `beside` it.
  struct Corner {
    R upper;
    R beside;
    R lower;
  };

  // Returns `find(corner)`, which may square the entries, and must grow in proportion to them.
  template <class Care, class Find>
  SHOAL_INLINE R shift(Diagonals<R> diagonals, Care care, Find find) const {
    const IndexOf<R> i = max(last - IndexOf<R>(1), IndexOf<R>(0));
    const R upper = pick(diagonals.d, diagonals.n - 1, i, 1);
    const R beside = pick(diagonals.e, diagonals.n - 1, i, 1);
    const R lower = pick(diagonals.d + 1, diagonals.n - 1, i, 1);
    const IndexOf<R> exponent = exponent_of(abs(upper) + abs(beside) + abs(lower));
    const R scale = care.choose(power_of_two<R>(-exponent), R(1));
    return find(Corner{upper * scale, beside * scale, lower * scale}) *
           care.choose(power_of_two<R>(exponent), R(1));
  }
};

// Sets entries within `bound` to zero, and finds the last block. All is diagonal from row `end` on.
template <class Team, class R, class Bound>
SHOAL_INLINE Unreduced<R> find_unreduced(Diagonals<R> diagonals, int end, Bound bound) {
  using Index = IndexOf<R>;
  Unreduced<R> block{Index(0), Index(0)};
  for_each<Team>(0, end, [&](int i) {
    const auto matters = abs(diagonals.e[i]) > bound(abs(diagonals.d[i]), abs(diagonals.d[i + 1]));
    diagonals.e[i] = select(matters, diagonals.e[i], R(0));
    block.last = select(matters, Index(i + 1), block.last);
  });
  block.last = Team::max(block.last);
  for_each<Team>(0, end, [&](int i) {
    block.first =
        select(diagonals.e[i] == R(0) && Index(i) < block.last, Index(i + 1), block.first);
  });
  block.first = Team::max(block.first);
  return block;
}

// Makes the reduced matrix diagonal, or records a failure. An entry between two of the diagonal
// counts as zero up to `negligible(upper, lower, care)`. One lane calls `sweep(block, care, begin,
// end)`, and then all call `follow(begin, end)`.
template <class Team, class V, class Negligible, class Sweep, class Follow>
SHOAL_INLINE void iterate(Scratch<V> scratch, IndexOf<V> needs_care, Negligible negligible,
                          Sweep sweep, Follow follow) {
  using R = RealOf<V>;
  const Diagonals<R> diagonals = scratch.diagonals();
  Unreduced<R> block{};
  int end = diagonals.n - 1;
  const R least_normal = power_of_two<R>(IndexOf<R>(-kExponentLimit<R>));
  Care<R, true> care{needs_care};
  bool is_careful = Team::any(highest(needs_care) > 0);
  SHOAL_NO_UNROLL
  for (int count = 0;; ++count) {
    if (count == kMostCarefulSweepsPerValue * diagonals.n) {
      care.is_needed = IndexOf<V>(0);
      is_careful = false;
    }
    const R floor = care.choose(least_normal, plain_floor<R>());
    block = find_unreduced<Team>(
        diagonals, end, [&](R upper, R lower) { return negligible(upper, lower, care) + floor; });
    end = highest(block.last);
    if (!Team::any(end > 0) || count == kMostSweepsPerValue * diagonals.n) break;
    const int begin = lowest(block.first);
    Team::sync();
    if (Team::lane() == 0 && end > 0) {
      if (is_careful) {
        sweep(block, care, begin, end);
      } else {
        sweep(block, Care<R, false>{needs_care}, begin, end);
      }
    }
    Team::sync();
    if (scratch.job.has_vectors && end > 0) follow(begin, end);
  }
  if (Team::lane() == 0) {
    scratch.unit() = select(block.last == IndexOf<R>(0), scratch.unit(), not_a_number<R>());
    scratch.scale() = scratch.scale() * scratch.unit();
  }
  Team::sync();
}

}  // namespace shoal::team
