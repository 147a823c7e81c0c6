// The Hermitian eigenproblem: reduction to a real tridiagonal matrix (hetd2), then shifted QR
// (steqr), or on a GPU's wave or block divide and conquer (stedc). Where steqr chooses the
// direction of its sweeps, pivoting puts the large end first.
#pragma once

#include "shoal/blas/householder.h"
#include "shoal/core/hermitian.h"
#include "shoal/linalg/orthogonal/divide.h"
#include "shoal/linalg/orthogonal/held_hermitian.h"
#include "shoal/linalg/orthogonal/iteration.h"
#include "shoal/linalg/orthogonal/pivoting.h"
#include "shoal/linalg/orthogonal/spectrum.h"

namespace shoal::team {

template <class Team, class V>
SHOAL_INLINE void make_hermitian(Matrix<V> a, int n, Uplo uplo) {
  for_each<Team>(0, n, [&](int i) {
    // A load would wait for the store before it, so several entries are read first.
    in_chunks<kLoadsInFlight<Team, V>>(i, [&]<int kCount>(int first) {
      V below[kCount];
      SHOAL_UNROLL_TILE
      for (int c = 0; c < kCount; ++c)
        below[c] = hermitian_entry(uplo, a(i, first + c), a(first + c, i));
      SHOAL_UNROLL_TILE
      for (int c = 0; c < kCount; ++c) {
        a(i, first + c) = below[c];
        a(first + c, i) = conj(below[c]);
      }
    });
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

// The same by columns, each of which is the conjugate of a row.
template <IsOffChip Team, class V>
SHOAL_INLINE void reflect_both_sides(Matrix<V> v, V tau, Matrix<V> a, int n, V* w) {
  using R = RealOf<V>;
  with_dealt_columns<Team, V>(n, [&]<class Column>() SHOAL_INLINE_LAMBDA {
    const Column dealt_v(n, [&](int i) { return v(i, 0); });
    Column::template for_each<false>(a, n, n, [&](int j, const Column& x) {
      const V product = dealt_v.dot(x);
      if (j < n && Column::is_first_lane()) w[j] = product;
    });
    Team::sync();
    // Every lane finishes the entries of w that it needs, which saves a barrier.
    const R curvature = real_part(Column(n, [&](int i) { return w[i]; }).dot(dealt_v));
    const R weight = curvature * squared_modulus(tau) * R(-0.5F);
    const auto finished = [&](int i) { return add_scaled(w[i] * tau, v(i, 0), weight); };
    const Column dealt_w(n, finished);
    Column::template for_each<true>(a, n, n, [&](int j, Column& x) {
      x.subtract(dealt_v, conj(finished(min(j, n - 1))));
      x.subtract(dealt_w, conj(v(min(j, n - 1), 0)));
    });
  });
}

// Brings to row and column k the largest entry of the column before. If there is none then a new
// block begins, and it does so with its largest row.
template <class Team, class V>
SHOAL_INLINE void pivot_both_sides(Scratch<V> scratch, Grading<Team, IndexOf<V>> grading, int k) {
  using Index = IndexOf<V>;
  const Matrix<V> a = scratch.a();
  const int n = scratch.job.n;
  Pivot<Index> pivot{Index(0), Index(0)};
  if (k > 0)
    pivot = find_pivot(grading, k, n, [&](int i) { return largest_exponent_field(a(i, k - 1)); });
  if (k == 0 || Team::any(highest(grading.is_graded - pivot.field) > 0)) {
    const Index row = find_pivot(grading, k, n, [&](int i) { return row_field(a, i, k, n); }).row;
    pivot.row = select(pivot.field == Index(0), row, pivot.row);
  }
  if (Team::lane() == 0) scratch.pivots()[k] = pivot.row;
  exchange_rows<Team>(a, k, pivot.row, scratch.job.has_vectors || k == 0 ? 0 : k - 1, n);
  Team::sync();
  exchange_rows<Team>(a.transposed(), k, pivot.row, k, n);
  Team::sync();
}

template <class Team, class V>
SHOAL_INLINE void tridiagonalise(Scratch<V> scratch, Grading<Team, IndexOf<V>> grading) {
  const Matrix<V> a = scratch.a();
  const auto diagonals = scratch.diagonals();
  SHOAL_NO_UNROLL
  for (int k = 0; k < diagonals.n; ++k) {
    // A 2 x 2 matrix has no reflection to spoil it.
    if (grading.has_any && k + 1 < diagonals.n && diagonals.n > 2)
      pivot_both_sides(scratch, grading, k);
    if (k == 0) continue;
    const Reflection<V> h = make_reflector<Team>(a.from(k, k - 1), diagonals.n - k);
    if (Team::lane() == 0) {
      scratch.taus()[k - 1] = h.tau;
      diagonals.e[k - 1] = h.beta;
    }
    // The last reflection is of one entry, and changes only a phase.
    if (k + 1 < diagonals.n)
      reflect_both_sides<Team>(a.from(k, k - 1), h.tau, a.from(k, k), diagonals.n - k,
                               scratch.spare());
  }
  for_each<Team>(0, diagonals.n, [&](int i) { diagonals.d[i] = real_part(a(i, i)); });
  Team::sync();
}

// 1 if some row of the tridiagonal matrix is not zero, and yet so small that `plain_floor` is not
// far below it.
template <class Team, class R>
SHOAL_INLINE IndexOf<R> has_tiny_row(Diagonals<R> diagonals) {
  using Index = IndexOf<R>;
  Index found(0);
  for_each<Team>(0, diagonals.n - 1, [&](int i) {
    const R size = abs(diagonals.e[i]) + min(abs(diagonals.d[i]), abs(diagonals.d[i + 1]));
    found = select(size < R(1) && diagonals.e[i] != R(0), Index(1), found);
  });
  return Team::max(found);
}

// The size up to which an entry between these two of the diagonal counts as zero. It follows the
// smaller where they are far apart, so that a graded matrix keeps its small values.
template <class R>
SHOAL_INLINE R negligible_between(R upper, R lower) {
  return unit_roundoff<R>() * min(upper + lower, R(16) * min(upper, lower));
}

// The eigenvalue of the corner that is nearer to its last entry.
template <class R, class Corner>
SHOAL_INLINE R wilkinson_shift(Corner corner) {
  const R half_gap = (corner.upper - corner.lower) * R(0.5F);
  const R square = corner.beside * corner.beside;
  const R radius = sqrt(fma(half_gap, half_gap, square));
  const R divisor = half_gap + select(half_gap < R(0), -radius, radius);
  return corner.lower - select(square == R(0), R(0), square / divisor);
}

// One QR step on the block. Outside it every rotation is the identity.
//
// The rotations are those that triangularise T - shift, as in EISPACK's tql2. Found from a bulge
// instead, they would be rounding errors where the matrix is steeply graded. They are applied to T
// itself, so no small entry has the shift taken from it and added back.
template <class Team, class R, class Care>
SHOAL_INLINE void sweep_tridiagonal(auto diagonals, Unreduced<R> block, Care care, int begin,
                                    int end, auto follow) {
  const R shift =
      block.shift(diagonals, care, [](auto corner) { return wilkinson_shift<R>(corner); });
  R cosine(1);
  R sine(0);
  R d = diagonals.d[begin];
  R pivot = d - shift;
  R next_e = diagonals.e[begin];
  const auto step = [&](int i) SHOAL_INLINE_LAMBDA {
    const R e = select(IndexOf<R>(i) < block.first, R(0), next_e);
    next_e = diagonals.e[i + 1];  // a step early, since all that follows waits for it
    const R next_d = diagonals.d[i + 1];
    const Rotation<R> rotation(pivot, e, care);
    if (i > begin)
      diagonals.e[i - 1] =
          select(IndexOf<R>(i) > block.first, sine * rotation.length, diagonals.e[i - 1]);
    follow(0, i, rotation);
    const R beside = cosine * e;
    pivot = rotation.second(beside, next_d - shift);

    // What one diagonal entry gains the other loses, which keeps the trace.
    const R mix = fma(next_d - d, rotation.sine, (beside + beside) * rotation.cosine);
    diagonals.d[i] = fma(rotation.sine, mix, d);
    d = subtract_product(next_d, rotation.sine, mix);
    cosine = rotation.cosine;
    sine = rotation.sine;
  };
  diagonals.template for_each_step<kSweepUnrolling<Team, Care>>(begin, end, step);
  diagonals.set(diagonals.d, end, d);
  diagonals.set(diagonals.e, end - 1, sine * pivot);
}

// Leaves the tridiagonal matrix in `diagonals()`, and Q in `a`.
template <class Team, class V>
SHOAL_INLINE void reduce_in_memory(Scratch<V> scratch, Grading<Team, IndexOf<V>> grading) {
  const int n = scratch.job.n;
  tridiagonalise(scratch, grading);
  if (!scratch.job.has_vectors) return;
  multiply_lower_reflections<Team>(scratch.a(), scratch.taus(), scratch.a(), n);
  if (grading.has_any && n > 2)
    undo_exchanges<Team>(scratch.a(), n, 0, n - 1, [&](int k) { return scratch.pivots()[k]; });
}

template <class Team, class V>
concept HoldsHermitian = Team::kMayHold && (Team::kIsAlone || Team::kLanes == 1) &&
                         kSizedJob<Team, Method::kEigh>.held_bytes(Team::kLanes, sizeof(V)) > 0;

// Registers cannot be pivoted, so a graded matrix stays in memory.
template <class Team, class V>
SHOAL_INLINE void reduce_hermitian(Scratch<V> scratch, IndexOf<V> binades) {
  if constexpr (!HoldsHermitian<Team, V>) {
    reduce_in_memory(scratch, Grading<Team, IndexOf<V>>(binades));
  } else if constexpr (!Team::kIsAlone) {
    reduce_hermitian<SizedSolo<Team::kSpec, 2>>(scratch, binades);
  } else if (const Grading<Team, int> grading(binades); grading.has_any) {
    reduce_in_memory(scratch, grading);
  } else {
    HeldHermitian<Team, V>(scratch).tridiagonalise();
  }
}

template <class Team>
concept Divides = Team::kIsAlone && Team::kLanes > 1 && kSizedJob<Team, Method::kEigh>.may_divide();

// stedc or steqr.
template <class Team, bool kHasVectors, class V>
SHOAL_INLINE void diagonalise_tridiagonal(Scratch<V> scratch, Grading<Team, IndexOf<V>> grading) {
  using R = RealOf<V>;
  IndexOf<V> needs_care(0);
  if (grading.has_any) needs_care = min(grading.is_graded, has_tiny_row<Team>(scratch.diagonals()));
  const auto negligible = [](R upper, R lower, auto) { return negligible_between(upper, lower); };
  const auto sweep = [](auto... all) SHOAL_INLINE_LAMBDA { sweep_tridiagonal<Team>(all...); };
  if constexpr (!Divides<Team>) {
    iterate<Team, Method::kEigh, kHasVectors>(scratch, needs_care, negligible, sweep);
  } else if (grading.has_any) {
    iterate_in_memory<Team, false>(scratch, needs_care, negligible, sweep);
  } else {
    DivideAndConquer<Team, V, Team::kSpec.n>(scratch).run();
  }
}

// Leaves the eigenvalues in `diagonals().d` and the vectors in `a`, with their order.
// Only a Sized team heeds `kHasVectors`. The others ask the job, and share one copy of the code.
template <class Team, bool kHasVectors = true, class V>
SHOAL_ONE_COPY void eigh(Scratch<V> scratch) {
  scratch.job.method = Method::kEigh;  // It is so already, but this makes strides constants.
  using R = RealOf<V>;
  const Matrix<V> a = scratch.a();
  const int n = scratch.job.n;
  make_hermitian<Team>(a, n, scratch.job.options.uplo);
  const auto fields = normalise<Team>(scratch);
  const IndexOf<V> binades = fields.largest - fields.least;
  reduce_hermitian<Team>(scratch, binades);
  diagonalise_tridiagonal<Team, kHasVectors>(scratch, Grading<Team, IndexOf<V>>(binades));
  if (scratch.job.has_vectors) {
    for_each<Team>(
        0, n, [&](int j) { scale_column(a.from(0, j), n, conj(leading_phase(a.from(0, j), n))); });
  }
  sort<Team>(scratch, [](R value) { return value; });
}

}  // namespace shoal::team
