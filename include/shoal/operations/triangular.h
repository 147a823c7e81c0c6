// Functions of upper triangular matrices, on one item. The arguments are as in qr.h, and what is
// below a diagonal must be zero.
#pragma once

#include "shoal/linalg/functions/triangular.h"
#include "shoal/scope/view.h"

namespace shoal::operations {

// Lanes walk along a diagonal, where an even stride between rows gives each its own bank.
struct ByDiagonals {
  static SHOAL_INLINE constexpr int stride(int columns) { return (columns + 1) & -2; }
};

// trsyl
struct TriangularSylvester : ByDiagonals {
  static SHOAL_INLINE constexpr team::Footprint footprint(Spec spec, bool /*is_complex*/) {
    return {spec.m * stride(spec.m) + (spec.m + spec.n) * stride(spec.n)};
  }

  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto c, auto a, auto b, auto x) {
    const Spec spec = context.spec;
    const team::Matrix<V> solution{context.matrices, stride(spec.n), 1};
    const team::Matrix<V> right = solution.from(spec.m, 0);
    const team::Matrix<V> left{right.from(spec.n, 0).data, stride(spec.m), 1};
    c.load(solution);
    a.load(left);
    b.load(right);
    team::solve_sylvester<Team>(left, right, solution, spec.m, spec.n);
    x.store(solution, AsItIs{});
  }
};

struct TriangularSqrt : ByDiagonals {
  static SHOAL_INLINE constexpr team::Footprint footprint(Spec spec, bool /*is_complex*/) {
    return {spec.n * stride(spec.n)};
  }

  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto a, auto root) {
    using R = RealOf<V>;
    const int n = context.spec.n;
    const team::Matrix<V> t{context.matrices, stride(n), 1};
    a.load(t);
    // What a Schur decomposition may have left in place of a zero.
    const R size = power_of_two<V>(exponent_from_field<V>(team::largest_field<Team>(t, n)));
    const R noise = size * team::unit_roundoff<R>() * R(2 * n);
    team::take_square_root<Team>(t, n, noise, noise >= R(0));
    root.store(t, AsItIs{});
  }
};

struct TriangularLog : ByDiagonals {
  static SHOAL_INLINE constexpr team::Footprint footprint(Spec spec, bool /*is_complex*/) {
    return {3 * spec.n * stride(spec.n), spec.n};
  }

  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto a, auto logarithm) {
    const int n = context.spec.n;
    const team::Matrix<V> t{context.matrices, stride(n), 1};
    a.load(t);
    team::take_logarithm<Team>(t, n, t.from(n, 0), t.from(2 * n, 0), context.vectors);
    logarithm.store(t.from(n, 0), AsItIs{});
  }
};

}  // namespace shoal::operations
