// What the QR iterations for eigenvalues (steqr) and singular values (bdsqr) have in common.
//
// One lane sweeps down the two diagonals, and leaves its rotations in memory. Then every lane
// applies them to its rows of the vectors. A GPU's lone lane does both in its registers if it can,
// with the same results. The matrix has been scaled to kWorkingExponent.
//
// Plain sweeps serve nearly every matrix. One whose small values they would spoil gets careful
// sweeps, which cost more. The choice is made once, so a plain sweep pays nothing for it.
#pragma once

#include "shoal/linalg/orthogonal/held_rows.h"
#include "shoal/linalg/orthogonal/scaling.h"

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
  SHOAL_INLINE R shift(auto diagonals, Care care, Find find) const {
    const IndexOf<R> i = max(last - IndexOf<R>(1), IndexOf<R>(0));
    const R upper = diagonals.pick_from(diagonals.d, diagonals.n - 1, i);
    const R beside = diagonals.pick_from(diagonals.e, diagonals.n - 1, i);
    const R lower = diagonals.pick_from(diagonals.d + 1, diagonals.n - 1, i);
    const IndexOf<R> exponent = exponent_of(abs(upper) + abs(beside) + abs(lower));
    const R scale = care.choose(power_of_two<R>(-exponent), R(1));
    return find(Corner{upper * scale, beside * scale, lower * scale}) *
           care.choose(power_of_two<R>(exponent), R(1));
  }
};

// Sets entries within `bound` to zero, and finds the last block. All is diagonal from row `end` on.
template <class Team, class R>
SHOAL_INLINE Unreduced<R> find_unreduced(auto diagonals, int end, auto bound) {
  using Index = IndexOf<R>;
  Unreduced<R> block{Index(0), Index(0)};
  const auto test = [&](int i) {
    const auto matters = abs(diagonals.e[i]) > bound(abs(diagonals.d[i]), abs(diagonals.d[i + 1]));
    diagonals.e[i] = select(matters, diagonals.e[i], R(0));
    block.last = select(matters, Index(i + 1), block.last);
    return matters;
  };
  if constexpr (Team::kLanes == 1) {
    Index start(0);
    diagonals.template for_each_step<1>(0, end, [&](int i) SHOAL_INLINE_LAMBDA {
      const auto matters = test(i);
      block.first = select(matters, start, block.first);
      start = select(matters, start, Index(i + 1));
    });
  } else {
    for_each<Team>(0, end, test);
    block.last = Team::max(block.last);
    for_each<Team>(0, end, [&](int i) {
      block.first =
          select(diagonals.e[i] == R(0) && Index(i) < block.last, Index(i + 1), block.first);
    });
    block.first = Team::max(block.first);
  }
  return block;
}

template <class Team, class V>
SHOAL_INLINE void record_outcome(Scratch<V> scratch, auto has_converged) {
  record_convergence<Team, V>(scratch, has_converged);
  Team::sync();
}

// `kIsAlwaysCareful` leaves out the code of the plain sweep.
template <class Team, bool kIsAlwaysCareful, class V>
SHOAL_INLINE void iterate_in_memory(Scratch<V> scratch, IndexOf<V> needs_care, auto negligible,
                                    auto sweep) {
  using R = RealOf<V>;
  const Diagonals<R> diagonals = scratch.diagonals();
  Unreduced<R> block{};
  int end = diagonals.n - 1;
  const R least_normal = power_of_two<R>(IndexOf<R>(-kExponentLimit<R>));
  Care<R, true> care{needs_care};
  bool is_careful = Team::any(highest(needs_care) > 0);
  const auto record = [&](int side, int i, Rotation<R> rotation) {
    if (scratch.job.has_vectors) rotation.record(scratch.rotations(side), i);
  };
  SHOAL_NO_UNROLL
  for (int count = 0;; ++count) {
    if (count == kMostCarefulSweepsPerValue * diagonals.n) {
      care.is_needed = IndexOf<V>(0);
      is_careful = false;
    }
    const R floor = care.choose(least_normal, plain_floor<R>());
    block = find_unreduced<Team, R>(
        diagonals, end, [&](R upper, R lower) { return negligible(upper, lower, care) + floor; });
    end = highest(block.last);
    if (!Team::any(end > 0) || count == kMostSweepsPerValue * diagonals.n) break;
    const int begin = lowest(block.first);
    Team::sync();
    if (Team::lane() == 0 && end > 0) {
      if (kIsAlwaysCareful || is_careful) {
        sweep(diagonals, block, care, begin, end, record);
      } else {
        sweep(diagonals, block, Care<R, false>{needs_care}, begin, end, record);
      }
    }
    Team::sync();
    if (!scratch.job.has_vectors || end == 0) continue;
    rotate<Team>(scratch.a(), scratch.job.rows(), scratch.rotations(0), begin, end);
    if (scratch.job.method == Method::kSvd)
      rotate<Team>(scratch.second(), diagonals.n, scratch.rotations(1), begin, end);
  }
  record_outcome<Team>(scratch, block.last == IndexOf<R>(0));
}

// With plain sweeps.
template <class Team, Job kJob, class V>
SHOAL_INLINE void iterate_in_registers(Scratch<V> scratch, auto negligible, auto sweep) {
  using R = RealOf<V>;
  constexpr int N = kJob.rank();
  constexpr bool kHasSecond = kJob.has_vectors && kJob.method == Method::kSvd;
  HeldRows<V, kJob.has_vectors ? kJob.rows() : 0, N> first(scratch.a());
  HeldRows<V, kHasSecond ? N : 0, N> second(scratch.second());
  R d[N];
  R e[N];
  const HeldDiagonals<R, N> diagonals(d, e, scratch.diagonals());

  constexpr Care<R, false> kPlain{};
  const auto apply = [&](int side, int i, Rotation<R> rotation) SHOAL_INLINE_LAMBDA {
    side == 0 ? first.rotate(i, rotation) : second.rotate(i, rotation);
  };
  Unreduced<R> block{};
  SHOAL_NO_UNROLL
  for (int count = 0;; ++count) {
    block = find_unreduced<Solo<>, R>(diagonals, N - 1, [&](R upper, R lower) {
      return negligible(upper, lower, kPlain) + plain_floor<R>();
    });
    if (block.last == 0 || count == kMostSweepsPerValue * N) break;
    sweep(diagonals, block, kPlain, 0, block.last, apply);
  }
  first.store(scratch.a());
  second.store(scratch.second());
  diagonals.store_values(scratch.diagonals());
  record_outcome<Team>(scratch, block.last == 0);
}

template <class Team, class V, Method kMethod, bool kHasVectors>
concept HoldsIteration =
    Team::kMayHold && Team::kLanes == 1 &&
    kSizedJob<Team, kMethod, kHasVectors>.holds_iteration(sizeof(V), sizeof(RealOf<V>));

// Makes the reduced matrix diagonal, or records a failure. An entry between two of the diagonal
// counts as zero up to `negligible(upper, lower, care)`. `sweep(diagonals, block, care, begin, end,
// follow)` calls `follow(side, i, rotation)` with its rotations: side 0 is for `a`, 1 for `second`.
template <class Team, Method kMethod, bool kHasVectors, class V>
SHOAL_INLINE void iterate(Scratch<V> scratch, IndexOf<V> needs_care, auto negligible, auto sweep) {
  constexpr bool kHolds = HoldsIteration<Team, V, kMethod, kHasVectors>;
  if constexpr (kHolds) {
    constexpr Job kJob = kSizedJob<Team, kMethod, kHasVectors>;
    if (!Team::any(needs_care > 0))
      return iterate_in_registers<Team, kJob>(scratch, negligible, sweep);
  }
  iterate_in_memory<Team, kHolds>(scratch, needs_care, negligible, sweep);
}

}  // namespace shoal::team
