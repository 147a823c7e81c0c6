// The SVD of a tall matrix: reduction to a real bidiagonal one, then implicit QR.
//
// It finds A = U S W^T. With a plain transpose there, a wide matrix is the same problem turned.
// Both factors are products of reflections and rotations, and so are orthonormal at any rank.
#pragma once

#include "shoal/team/householder.h"
#include "shoal/team/iteration.h"
#include "shoal/team/spectrum.h"

namespace shoal::team {

template <class Team, class V>
SHOAL_INLINE void bidiagonalise(Room<V> room) {
  const Matrix<V> a = room.a();
  const auto band = room.band();
  const int m = room.job.rows();
  SHOAL_NO_UNROLL
  for (int k = 0; k < band.n; ++k) {
    clear_column<Team>(a.from(k, k), m - k, band.n - k, room.taus()[k], band.d[k]);
    if (k + 1 == band.n) break;
    clear_column<Team>(a.from(k, k + 1).transposed(), band.n - k - 1, m - k, room.spare()[k],
                       band.e[k]);
  }
}

template <class R, class Corner>
SHOAL_INLINE R least_singular_value(Corner corner) {
  const R upper = abs(corner.upper);
  const R lower = abs(corner.lower);
  const auto hypotenuse = [&](R x) {
    return sqrt(multiply_add(x, x, corner.beside * corner.beside));
  };
  return (upper + upper) * lower / (hypotenuse(upper + lower) + hypotenuse(upper - lower));
}

// The first entry of B^T B - shift^2, over that of B. A negligible entry on the diagonal would stop
// the bulge, and a step without a shift splits the block there.
template <class R>
SHOAL_INLINE R start_of_sweep(Band<R> band, Unreduced<R> block, int begin, int end) {
  const R shift = least_singular_value<R>(block.corner(band));
  R least = shift;
  SHOAL_UNROLL_SOME
  for (int i = begin; i < end; ++i) {
    const IndexOf<R> row(i);
    least = select(row < block.first || !(row < block.last), least, smaller(least, abs(band.d[i])));
  }
  const R d = pick(band.d, band.n, block.first, 1);
  const auto takes_shift = least > multiply_add(shift, unit_roundoff<R>(), tiny<R>());
  return select(takes_shift, (abs(d) - shift) * (abs(d) + shift) / d, d);
}

// One Golub-Kahan step on the block. Outside it every rotation is the identity.
template <class Team, class V>
SHOAL_INLINE void sweep_bidiagonal(Room<V> room, Unreduced<RealOf<V>> block, int begin, int end) {
  using R = RealOf<V>;
  const Band<R> band = room.band();
  const R start = start_of_sweep(band, block, begin, end);
  R beside_bulge(0);
  R cosine(1);
  R sine(0);
  R d = band.d[begin];
  R next_e = band.e[begin];
  SHOAL_UNROLL_BY(kSweepUnrolling<Team>)
  for (int i = begin; i < end; ++i) {
    const IndexOf<R> row(i);
    const R e = select(row < block.first, R(0), next_e);
    next_e = band.e[i + 1];  // a step early, since all that follows waits for it
    const R next_d = band.d[i + 1];
    const Rotation<R> right(select(row == block.first, start, beside_bulge),
                            select(row == block.first, e, sine * e));
    if (i > begin) band.e[i - 1] = select(row > block.first, right.length, band.e[i - 1]);

    const Rotation<R> left(right.first(d, cosine * e), right.sine * next_d);
    const R beside = right.second(d, cosine * e);
    band.d[i] = left.length;
    beside_bulge = left.first(beside, right.cosine * next_d);
    d = left.second(beside, right.cosine * next_d);
    cosine = left.cosine;
    sine = left.sine;
    if (room.job.has_vectors) {
      left.record(room.rotations(0), i);
      right.record(room.rotations(1), i);
    }
  }
  band.d[end] = d;
  band.e[end - 1] = beside_bulge;
}

// Makes value j positive, and the leading entry of the original matrix's right vector too.
template <class V>
SHOAL_INLINE void fix_phase(Room<V> room, int j) {
  using R = RealOf<V>;
  const Job job = room.job;
  R& value = room.band().d[j];
  if (job.has_vectors) {
    const Matrix<V> left = (job.is_turned() ? room.second() : room.a()).from(0, j);
    const Matrix<V> right = (job.is_turned() ? room.a() : room.second()).from(0, j);
    const V phase = leading_phase(right, job.n);
    scale_column(left, job.m, select(value < R(0), -phase, phase));
    scale_column(right, job.n, conj(phase));
  }
  value = abs(value);
}

// Leaves the singular values on the band's diagonal, U in `a` and W in `second`, with their order.
template <class Team, class V>
SHOAL_INLINE void svd(Room<V> room) {
  using R = RealOf<V>;
  const Matrix<V> a = room.a();
  const int m = room.job.rows();
  const int n = room.job.rank();
  normalise<Team>(room);
  bidiagonalise<Team>(room);
  if (room.job.has_vectors) {
    multiply_lower_reflections<Team>(a.transposed(), room.spare(), room.second(), n);
    multiply_reflections<Team>(a, room.taus(), n, a, m, room.job.factor_columns());
  }
  // The shift is good to a few roundoffs, and cannot resolve values that are closer than that.
  iterate<Team>(
      room, R(2) * unit_roundoff<R>(),
      [&](Unreduced<R> block, int begin, int end) {
        sweep_bidiagonal<Team>(room, block, begin, end);
      },
      [&](int begin, int end) {
        rotate<Team>(a, m, room.rotations(0), begin, end);
        rotate<Team>(room.second(), n, room.rotations(1), begin, end);
      });
  for_each<Team>(0, n, [&](int j) { fix_phase(room, j); });
  Team::sync();
  sort<Team>(room, [](R value) { return -value; });
}

}  // namespace shoal::team
