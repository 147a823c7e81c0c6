// Plane rotations: made as by lartg, and applied in sequence as by lasr.
#pragma once

#include "shoal/core/scaled.h"
#include "shoal/scope/team/team.h"

namespace shoal::team {

// The rotations of one sweep. The one at i mixes columns i and i + 1.
template <class R>
struct Rotations {
  R* cosines;
  R* sines;
};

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

// Turns (x, y) into (length, 0), like lartg. For y = 0 it is exactly the identity. Tiny
// entries are scaled first only where `care` chooses so.
template <class R>
struct Rotation {
  R cosine;
  R sine;
  R length;

  template <class Care>
  SHOAL_INLINE Rotation(R x, R y, Care care) {
    const R least_square = tiny<R>() * tiny<R>();
    const auto is_tiny = abs(x) + abs(y) < tiny<R>() + tiny<R>();
    const R scale = care.choose(select(is_tiny, R(1) / least_square, R(1)), R(1));
    x = x * scale;
    y = y * scale;
    const R squares = fma(x, x, y * y);
    const R reciprocal = reciprocal_sqrt(squares);
    const auto is_identity = y == R(0) || squares < least_square;
    cosine = select(is_identity, R(1), x * reciprocal);
    sine = select(is_identity, R(0), y * reciprocal);
    length = select(is_identity, x, squares * reciprocal) *
             care.choose(select(is_tiny, least_square, R(1)), R(1));
  }

  SHOAL_INLINE R first(R x, R y) const { return fma(cosine, x, sine * y); }
  SHOAL_INLINE R second(R x, R y) const { return subtract_product(cosine * y, sine, x); }

  SHOAL_INLINE void record(Rotations<R> rotations, int i) const {
    rotations.cosines[i] = cosine;
    rotations.sines[i] = sine;
  }
};

// Applies the rotations from `begin` to `end` to the columns of z.
template <class Team, class V>
SHOAL_INLINE void rotate(Matrix<V> z, int rows, Rotations<RealOf<V>> rotations, int begin,
                         int end) {
  for_each_few_rows<Team>(z.from(0, begin), rows, [&]<int kCount>(int, Matrix<V> x) {
    V carried[kCount];
    SHOAL_UNROLL
    for (int r = 0; r < kCount; ++r) carried[r] = x(r, 0);
    overwrite<kCount, kLoadsInFlight<Team, V>>(x, end - begin, [&](int r, int j) {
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

}  // namespace shoal::team
