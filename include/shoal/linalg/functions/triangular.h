// Functions of upper triangular matrices, which the Schur form extends to any matrix.
#pragma once

#include "shoal/core/divisor.h"
#include "shoal/core/principal_sqrt.h"
#include "shoal/scope/team/entries.h"

namespace shoal::team {

// Overwrites c with the x of a x + x b = c, as trsyl does. An entry needs those below it and to its
// left, so the lanes share one diagonal at a time.
template <class Team, class V>
SHOAL_INLINE void solve_sylvester(Matrix<V> a, Matrix<V> b, Matrix<V> c, int m, int n) {
  SHOAL_NO_UNROLL
  for (int offset = 1 - m; offset < n; ++offset) {
    for_each<Team>(max(-offset, 0), min(m, n - offset), [&](int i) {
      const int j = i + offset;
      V sum = c(i, j);
      SHOAL_UNROLL_SOME
      for (int k = i + 1; k < m; ++k) sum = subtract_product(sum, a(i, k), c(k, j));
      SHOAL_UNROLL_SOME
      for (int k = 0; k < j; ++k) sum = subtract_product(sum, c(i, k), b(k, j));
      c(i, j) = Divisor<V>(a(i, i) + b(j, j)).divide(sum);
    });
    Team::sync();
  }
}

// Overwrites t with its principal square root where that `is_wanted`, by the recurrence of Bjorck
// and Hammarling.
//
// Between two eigenvalues that are zero but for rounding, an entry would be one error divided by
// another. If its numerator is within `noise`, and it would exceed the root of that, it is zero.
template <class Team, class V>
SHOAL_INLINE void take_square_root(Matrix<V> t, int n, RealOf<V> noise, auto is_wanted) {
  const RealOf<V> root_of_noise = sqrt(noise);
  for_each<Team>(0, n,
                 [&](int i) { t(i, i) = select(is_wanted, principal_sqrt(t(i, i)), t(i, i)); });
  Team::sync();
  SHOAL_NO_UNROLL
  for (int offset = 1; offset < n; ++offset) {
    for_each<Team>(0, n - offset, [&](int i) {
      const int j = i + offset;
      V sum = t(i, j);
      SHOAL_UNROLL_SOME
      for (int k = i + 1; k < j; ++k) sum = subtract_product(sum, t(i, k), t(k, j));
      const V divisor = t(i, i) + t(j, j);
      const RealOf<V> size = pivot_size(sum);
      const auto is_noise = size <= noise && size >= pivot_size(divisor) * root_of_noise;
      const V entry = select(is_noise, V(0), Divisor<V>(divisor).divide(sum));
      t(i, j) = select(is_wanted, entry, t(i, j));
    });
    Team::sync();
  }
}

// The Gauss-Legendre rule on [0, 1], which gives the diagonal Pade approximant of log(1 + x) in
// partial fractions. For |x| <= 1/4, it and its derivative are right to the unit roundoff.
template <class S>
struct Quadrature {
  static constexpr int kNodes = sizeof(S) == 4 ? 4 : 8;
  static constexpr float kRadius = 0.25F;

  S node = 0;
  S weight = 0;

  SHOAL_INLINE explicit Quadrature(int index) {
    // The nodes lie in pairs around the middle. A table would have to be in memory.
    const auto offer = [&](int pair, double distance, double its_weight) {
      if (index / 2 != pair) return;
      node = index % 2 == 0 ? static_cast<S>(0.5 - distance) : static_cast<S>(0.5 + distance);
      weight = static_cast<S>(its_weight);
    };
    if constexpr (kNodes == 4) {
      offer(0, 0.430568155797026288, 0.173927422568726929);
      offer(1, 0.169990521792428132, 0.326072577431273071);
    } else {
      offer(0, 0.480144928248768116, 0.0506142681451881296);
      offer(1, 0.398333238706813370, 0.111190517226687235);
      offer(2, 0.262766204958164493, 0.156853322938943644);
      offer(3, 0.0917173212478249025, 0.181341891689180991);
    }
  }
};

// Takes square roots until t is near the identity, and returns how many. `excess` follows its
// diagonal minus 1, as (x - 1) / (sqrt(x) + 1), since subtracting at the end would lose digits.
template <class Team, class V>
SHOAL_INLINE IndexOf<V> approach_identity(Matrix<V> t, int n, V* excess) {
  using R = RealOf<V>;
  using Index = IndexOf<V>;
  // Each root about halves the entries of a matrix whose diagonal has arrived.
  constexpr int kMostRoots = kExponentLimit<V> + 32;
  constexpr float kRadius = Quadrature<ScalarOf<V>>::kRadius;
  for_each<Team>(0, n, [&](int i) {
    excess[i] = select(is_zero(t(i, i)), not_a_number<V>(), t(i, i) + V(-1));
  });
  Index roots(0);
  SHOAL_NO_UNROLL
  for (int count = 0;; ++count) {
    R squares(0);
    for_each<Team>(0, n, [&](int j) {
      squares = squares + squared_modulus(excess[j]);
      SHOAL_UNROLL_SOME
      for (int i = 0; i < j; ++i) squares = squares + squared_modulus(t(i, j));
    });
    squares = Team::sum(squares);
    const auto is_far = squares > R(kRadius * kRadius);
    Team::sync();
    if (!holds_for_any<Team, V>(is_far) || count == kMostRoots) {
      const R unit = select(squares <= R(kRadius * kRadius), R(1), not_a_number<R>());
      for_each<Team>(0, n, [&](int i) { excess[i] = excess[i] * unit; });
      Team::sync();
      return roots;
    }
    take_square_root<Team>(t, n, R(0), is_far);
    for_each<Team>(0, n, [&](int i) {
      excess[i] = select(is_far, Divisor<V>(t(i, i) + V(1)).divide(excess[i]), excess[i]);
    });
    roots = roots + select(is_far, Index(1), Index(0));
  }
}

// The principal logarithm, by Kenney and Laub's inverse scaling and squaring. It is NaN for a
// singular matrix. t is destroyed, and `work` is another matrix.
template <class Team, class V>
SHOAL_INLINE void take_logarithm(Matrix<V> t, int n, Matrix<V> logarithm, Matrix<V> work,
                                 V* excess) {
  using R = RealOf<V>;
  using Rule = Quadrature<ScalarOf<V>>;
  const IndexOf<V> roots = approach_identity<Team>(t, n, excess);
  // With x = t - 1, the sum of weight (1 + node x)^-1 x. A lane solves for its own columns.
  for_each<Team>(0, n, [&](int j) {
    for (int i = 0; i < n; ++i) logarithm(i, j) = V(0);
    SHOAL_NO_UNROLL
    for (int index = 0; index < Rule::kNodes; ++index) {
      const Rule rule(index);
      SHOAL_NO_UNROLL
      for (int i = j; i >= 0; --i) {
        V sum(0);
        SHOAL_UNROLL_SOME
        for (int k = i + 1; k <= j; ++k) sum = add_product(sum, t(i, k), work(k, j));
        work(i, j) = add_scaled(i == j ? excess[j] : t(i, j), sum, R(-rule.node)) *
                     unscaled_reciprocal(add_scaled(V(1), excess[i], R(rule.node)));
        logarithm(i, j) = add_scaled(logarithm(i, j), work(i, j), R(rule.weight));
      }
    }
    for (int i = 0; i <= j; ++i) logarithm(i, j) = times_power_of_two(logarithm(i, j), roots);
  });
  Team::sync();
}

}  // namespace shoal::team
