// The Hermitian eigenproblem: reduction to a real tridiagonal matrix, then implicit QR.
#pragma once

#include "shoal/core/hermitian.h"
#include "shoal/team/householder.h"
#include "shoal/team/iteration.h"
#include "shoal/team/spectrum.h"

namespace shoal::team {

template <class Team, class V>
SHOAL_INLINE void make_hermitian(Matrix<V> a, int n, Source source) {
  for_each<Team>(0, n, [&](int i) {
    SHOAL_UNROLL_SOME
    for (int j = 0; j < i; ++j) {
      const V below = hermitian_entry(source, a(i, j), a(j, i));
      a(i, j) = below;
      a(j, i) = conj(below);
    }
    a(i, i) = V(real_part(a(i, i)));
  });
  Team::sync();
}

// a = H^H a H = a - v w^H - w v^H, where w = tau a v - |tau|^2 (v^H a v) v / 2.
template <class Team, class V>
SHOAL_INLINE void reflect_both_sides(Matrix<V> v, V tau, Matrix<V> a, int n, V* w) {
  using R = RealOf<V>;
  R curvature(0);
  for_each_few_rows<Team>(a, n, [&]<int kCount>(int first, Matrix<V> x) {
    V products[kCount];
    multiply_rows(x, n, [&](int j) { return v(j, 0); }, products);
    SHOAL_UNROLL
    for (int r = 0; r < kCount; ++r) {
      const int i = first + r * Team::kLanes;
      curvature = curvature + real_part(conj(v(i, 0)) * products[r]);
      w[i] = products[r] * tau;
    }
  });
  const R weight = Team::sum(curvature) * squared_modulus(tau) * R(-0.5F);
  for_each<Team>(0, n, [&](int i) { w[i] = add_scaled(w[i], v(i, 0), weight); });
  Team::sync();

  for_each_few_rows<Team>(a, n, [&]<int kCount>(int first, Matrix<V> x) {
    V own_v[kCount];
    V own_w[kCount];
    SHOAL_UNROLL
    for (int r = 0; r < kCount; ++r) {
      own_v[r] = v(first + r * Team::kLanes, 0);
      own_w[r] = w[first + r * Team::kLanes];
    }
    overwrite<kCount>(x, n, [&](int r, int j) {
      return subtract_product(subtract_product(x(r, j), own_v[r], conj(w[j])), own_w[r],
                              conj(v(j, 0)));
    });
  });
  Team::sync();
}

template <class Team, class V>
SHOAL_INLINE void tridiagonalise(Room<V> room) {
  const Matrix<V> a = room.a();
  const auto band = room.band();
  SHOAL_NO_UNROLL
  for (int k = 1; k < band.n; ++k) {
    const Reflection<V> h = make_reflector<Team>(a.from(k, k - 1), band.n - k);
    if (Team::lane() == 0) {
      room.taus()[k - 1] = h.tau;
      band.e[k - 1] = h.beta;
    }
    // The last reflection is of one entry, and changes only a phase.
    if (k + 1 < band.n)
      reflect_both_sides<Team>(a.from(k, k - 1), h.tau, a.from(k, k), band.n - k, room.spare());
  }
  for_each<Team>(0, band.n, [&](int i) { band.d[i] = real_part(a(i, i)); });
  Team::sync();
}

// The eigenvalue of the corner that is nearer to its last entry.
template <class R, class Corner>
SHOAL_INLINE R wilkinson_shift(Corner corner) {
  const R half_gap = (corner.upper - corner.lower) * R(0.5F);
  const R square = corner.beside * corner.beside;
  const R radius = sqrt(multiply_add(half_gap, half_gap, square));
  return corner.lower - square / (half_gap + select(half_gap < R(0), -radius, radius));
}

// One QR step on the block. Outside it every rotation is the identity.
template <class Team, class V>
SHOAL_INLINE void sweep_tridiagonal(Room<V> room, Unreduced<RealOf<V>> block, int begin, int end) {
  using R = RealOf<V>;
  const Band<R> band = room.band();
  const R shift = wilkinson_shift<R>(block.corner(band));
  R above_bulge(0);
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
    const Rotation<R> turn(select(row == block.first, d - shift, above_bulge),
                           select(row == block.first, e, sine * e));
    if (i > begin) band.e[i - 1] = select(row > block.first, turn.length, band.e[i - 1]);
    if (room.job.has_vectors) turn.record(room.rotations(0), i);

    // What one diagonal entry gains the other loses, which keeps the trace.
    const R beside = cosine * e;
    const R mix = multiply_add(next_d - d, turn.sine, (beside + beside) * turn.cosine);
    band.d[i] = multiply_add(turn.sine, mix, d);
    d = subtract_product(next_d, turn.sine, mix);
    above_bulge = multiply_add(turn.cosine, mix, -beside);
    cosine = turn.cosine;
    sine = turn.sine;
  }
  band.d[end] = d;
  band.e[end - 1] = above_bulge;
}

// Leaves the eigenvalues on the band's diagonal and the vectors in `a`, with their order.
template <class Team, class V>
SHOAL_INLINE void eigh(Room<V> room) {
  using R = RealOf<V>;
  const Matrix<V> a = room.a();
  const int n = room.job.n;
  make_hermitian<Team>(a, n, room.job.options.source);
  normalise<Team>(room);
  tridiagonalise<Team>(room);
  if (room.job.has_vectors) multiply_lower_reflections<Team>(a, room.taus(), a, n);
  iterate<Team>(
      room, unit_roundoff<R>(),
      [&](Unreduced<R> block, int begin, int end) {
        sweep_tridiagonal<Team>(room, block, begin, end);
      },
      [&](int begin, int end) { rotate<Team>(a, n, room.rotations(0), begin, end); });
  if (room.job.has_vectors) {
    for_each<Team>(
        0, n, [&](int j) { scale_column(a.from(0, j), n, conj(leading_phase(a.from(0, j), n))); });
  }
  sort<Team>(room, [](R value) { return value; });
}

}  // namespace shoal::team
