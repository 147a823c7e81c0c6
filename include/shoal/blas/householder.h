// Householder reflections H = I - tau v v^H, as by larfg, larf and ung2r.
//
// A reflector v is the first column of a view. Every function here ends with the team in step.
#pragma once

#include "shoal/blas/block_reflector.h"
#include "shoal/core/scaled.h"
#include "shoal/scope/team/team.h"

namespace shoal::team {

template <class V>
struct Reflection {
  V tau;
  RealOf<V> beta;
  RealOf<V> scale;
  V reciprocal;

  // Of v, from that of x.
  SHOAL_INLINE V entry_from(V x) const { return x * scale * reciprocal; }
};

// Finds the H with H^H x = (beta, 0, ...). `for_each_other(visit)` visits this lane's share of the
// entries after the first.
template <class Team, class V>
SHOAL_INLINE Reflection<V> find_reflection(V head, auto for_each_other) {
  using R = RealOf<V>;
  using Index = IndexOf<V>;
  Index field = largest_exponent_field(imaginary_part(head));
  for_each_other([&](V x) { field = max(field, largest_exponent_field(x)); });
  field = Team::max(field);
  const auto is_done = field == Index(0);

  // What is left of a column may be far smaller than the matrix, and its squares could underflow.
  const Index exponent = exponent_from_field<V>(max(field, largest_exponent_field(head)));
  const R scale = power_of_two<V>(-exponent);
  const V alpha = select(is_done, V(1), head * scale);
  R squares(0);
  for_each_other([&](V x) { squares = squares + squared_modulus(x * scale); });
  const R beta = -copy_sign(sqrt(Team::sum(squares) + squared_modulus(alpha)), real_part(alpha));

  const V gap = alpha + V(-beta);
  return {select(is_done, V(0), -gap / beta),
          select(is_done, real_part(head), beta * power_of_two<V>(exponent)), scale,
          select(is_done, V(0), unscaled_reciprocal(gap))};
}

// The same, and overwrites x with v, whose first entry is 1.
template <class Team, class V>
SHOAL_INLINE Reflection<V> make_reflector(Matrix<V> x, int length) {
  const Reflection<V> h = find_reflection<Team>(
      x(0, 0), [&](auto visit) { for_each<Team>(1, length, [&](int i) { visit(x(i, 0)); }); });
  Team::sync();
  for_each<Team>(0, length, [&](int i) { x(i, 0) = i == 0 ? V(1) : h.entry_from(x(i, 0)); });
  Team::sync();
  return h;
}

// a = (I - tau v v^H) a, or the same with the conjugate of v.
template <class Team, Transpose kForm = Transpose::kNone, class V>
SHOAL_INLINE void reflect(Matrix<V> v, V tau, Matrix<V> a, int rows, int columns) {
  const auto entry = [&](int i) { return oriented<kForm>(v(i, 0)); };
  for_each_few_rows<Team>(a.transposed(), columns, [&]<int kCount>(int, Matrix<V> x) {
    V weights[kCount];
    multiply_rows(x, rows, [&](int i) { return conj(entry(i)); }, weights);
    SHOAL_UNROLL
    for (int c = 0; c < kCount; ++c) weights[c] = weights[c] * tau;
    overwrite<kCount>(
        x, rows, [&](int c, int i) { return subtract_product(x(c, i), weights[c], entry(i)); });
  });
  Team::sync();
}

// a = a (I - tau v v^H)
template <class Team, class V>
SHOAL_INLINE void reflect_rows(Matrix<V> v, V tau, Matrix<V> a, int rows, int columns) {
  // NOLINTNEXTLINE(readability-suspicious-call-argument): they are those of the transpose.
  reflect<Team, Transpose::kConjugateOnly>(v, tau, a.transposed(), columns, rows);
}

// Clears the first column of `a` below its first entry, which goes to `beta`, and leaves v there.
template <class Team, class V>
SHOAL_INLINE void clear_column(Matrix<V> a, int rows, int columns, V& tau, RealOf<V>& beta) {
  const Reflection<V> h = make_reflector<Team>(a, rows);
  if (Team::lane() == 0) {
    tau = h.tau;
    beta = h.beta;
  }
  reflect<Team>(a, conj(h.tau), a.from(0, 1), rows, columns - 1);
}

// Sets q to the first `columns` of the product of `count` reflections, whose reflectors start on
// the diagonal of `reflectors`. q may be the same view, or the one a column to its right.
template <class Team, class V>
SHOAL_INLINE void multiply_reflections(Matrix<V> reflectors, const V* taus, int count, Matrix<V> q,
                                       int rows, int columns) {
  for_each<Team>(count, columns, [&](int j) {
    SHOAL_UNROLL_SOME
    for (int i = 0; i < rows; ++i) q(i, j) = V(i == j ? 1 : 0);
  });
  Team::sync();
  SHOAL_NO_UNROLL
  for (int k = count - 1; k >= 0; --k) {
    const int end = end_of_panel<Team>(k, count, columns);
    if constexpr (HasPanels<Team>) {
      if (const int first = end - Team::kPanel; k + 1 == end && end < columns) {
        reflect_by_panel<Team, false>(reflectors.from(first, first), taus + first,
                                      q.from(first, end), rows - first, columns - end);
      }
    }
    const V tau = taus[k];
    reflect<Team>(reflectors.from(k, k), tau, q.from(k, k + 1), rows - k, end - k - 1);
    for_each<Team>(0, rows, [&](int i) {
      q(i, k) = i < k ? V(0) : subtract_product(V(i == k ? 1 : 0), tau, reflectors(i, k));
    });
    Team::sync();
  }
}

// The same for an n x n product whose reflectors start below the diagonal. q may be the same view.
template <class Team, class V>
SHOAL_INLINE void multiply_lower_reflections(Matrix<V> reflectors, const V* taus, Matrix<V> q,
                                             int n) {
  if (n > 1)
    multiply_reflections<Team>(reflectors.from(1, 0), taus, n - 1, q.from(1, 1), n - 1, n - 1);
  for_each<Team>(0, n, [&](int i) { q(i, 0) = q(0, i) = V(i == 0 ? 1 : 0); });
  Team::sync();
}

}  // namespace shoal::team
