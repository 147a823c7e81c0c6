// What the implicit QR iterations for eigenvalues and for singular values have in common.
//
// One lane chases a bulge down the band, and leaves its rotations in memory. Then every lane
// applies them to its rows of the vectors. The matrix has been scaled to about 1.
#pragma once

#include "shoal/team/room.h"

namespace shoal::team {

// LAPACK's bound. About two sweeps for each value are usual.
constexpr int kMostSweepsPerValue = 30;

// Steps of a sweep that share one loop body. A small team's sweeps are too short to gain.
template <class Team>
constexpr int kSweepUnrolling = Team::kLanes < 16 ? 1 : 2;

template <class R>
SHOAL_INLINE R unit_roundoff() {
  return power_of_two<R>(IndexOf<R>(-Format<ScalarOf<R>>::kFractionBits - 1));
}

// Smaller entries count as zero. Squares of larger ones keep all their digits.
template <class R>
SHOAL_INLINE R tiny() {
  return power_of_two<R>(
      IndexOf<R>(-(kExponentLimit<R> - Format<ScalarOf<R>>::kFractionBits - 7) / 2));
}

// Turns (x, y) into (length, 0). For y = 0 it is exactly the identity.
template <class R>
struct Rotation {
  R cosine;
  R sine;
  R length;

  SHOAL_INLINE Rotation(R x, R y) {
    const R squares = multiply_add(x, x, y * y);
    const R reciprocal = reciprocal_sqrt(squares);
    const auto is_identity = y == R(0) || squares < tiny<R>() * tiny<R>();
    cosine = select(is_identity, R(1), x * reciprocal);
    sine = select(is_identity, R(0), y * reciprocal);
    length = select(is_identity, x, squares * reciprocal);
  }

  SHOAL_INLINE R first(R x, R y) const { return multiply_add(cosine, x, sine * y); }
  SHOAL_INLINE R second(R x, R y) const { return subtract_product(cosine * y, sine, x); }

  SHOAL_INLINE void record(Rotations<R> rotations, int i) const {
    rotations.cosines[i] = cosine;
    rotations.sines[i] = sine;
  }
};

// The rows from `first` to `last`, among which no entry beside the diagonal is zero.
template <class R>
struct Unreduced {
  IndexOf<R> first;
  IndexOf<R> last;  // 0 if the whole band is diagonal

  // The 2 x 2 matrix at its end has these on its diagonal, and `beside` it.
  struct Corner {
    R upper;
    R beside;
    R lower;
  };

  SHOAL_INLINE Corner corner(Band<R> band) const {
    const IndexOf<R> i = larger(last - IndexOf<R>(1), IndexOf<R>(0));
    return {pick(band.d, band.n - 1, i, 1), pick(band.e, band.n - 1, i, 1),
            pick(band.d + 1, band.n - 1, i, 1)};
  }
};

// Sets negligible entries to zero, and finds the last block. All is diagonal from row `end` on.
template <class Team, class R>
SHOAL_INLINE Unreduced<R> find_unreduced(Band<R> band, int end, R tolerance) {
  using Index = IndexOf<R>;
  Unreduced<R> block{Index(0), Index(0)};
  for_each<Team>(0, end, [&](int i) {
    // Measured against its neighbours, so that a graded matrix keeps its small values.
    const R bound = multiply_add(tolerance, abs(band.d[i]) + abs(band.d[i + 1]), tiny<R>());
    const auto matters = abs(band.e[i]) > bound;
    band.e[i] = select(matters, band.e[i], R(0));
    block.last = select(matters, Index(i + 1), block.last);
  });
  block.last = Team::max(block.last);
  for_each<Team>(0, end, [&](int i) {
    block.first = select(band.e[i] == R(0) && Index(i) < block.last, Index(i + 1), block.first);
  });
  block.first = Team::max(block.first);
  return block;
}

// Applies the rotations from `begin` to `end` to the columns of z.
template <class Team, class V>
SHOAL_INLINE void rotate(Matrix<V> z, int rows, Rotations<RealOf<V>> rotations, int begin,
                         int end) {
  for_each_few_rows<Team>(z.from(0, begin), rows, [&]<int kCount>(int, Matrix<V> x) {
    V carried[kCount];
    SHOAL_UNROLL
    for (int r = 0; r < kCount; ++r) carried[r] = x(r, 0);
    overwrite<kCount>(x, end - begin, [&](int r, int j) {
      const RealOf<V> cosine = rotations.cosines[begin + j];
      const RealOf<V> sine = rotations.sines[begin + j];
      const V left = carried[r];
      const V right = x(r, j + 1);
      carried[r] = add_scaled(right * cosine, left, -sine);
      return add_scaled(right * sine, left, cosine);
    });
    SHOAL_UNROLL
    for (int r = 0; r < kCount; ++r) x(r, end - begin) = carried[r];
  });
}

// Makes the band diagonal, or marks the room as failed. One lane calls `sweep(block, begin, end)`,
// and then all call `follow(begin, end)`.
template <class Team, class V, class Sweep, class Follow>
SHOAL_INLINE void iterate(Room<V> room, RealOf<V> tolerance, Sweep sweep, Follow follow) {
  using R = RealOf<V>;
  const Band<R> band = room.band();
  Unreduced<R> block{};
  int end = band.n - 1;
  SHOAL_NO_UNROLL
  for (int count = 0;; ++count) {
    block = find_unreduced<Team>(band, end, tolerance);
    end = highest(block.last);
    if (!Team::any(end > 0) || count == kMostSweepsPerValue * band.n) break;
    const int begin = lowest(block.first);
    Team::sync();
    if (Team::lane() == 0 && end > 0) sweep(block, begin, end);
    Team::sync();
    if (room.job.has_vectors && end > 0) follow(begin, end);
  }
  if (Team::lane() == 0) {
    room.unit() = select(block.last == IndexOf<R>(0), room.unit(), not_a_number<R>());
    room.scale() = room.scale() * room.unit();
  }
  Team::sync();
}

}  // namespace shoal::team
