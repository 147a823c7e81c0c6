// Householder reflections H = I - tau v v^H, as by larfg, larf and ung2r.
//
// A reflector v is the first column of a view. Every function here ends with the team in step.
#pragma once

#include "shoal/blas/block_reflector.h"
#include "shoal/blas/column_passes.h"
#include "shoal/core/divisor.h"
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

// That for an x whose first entry is `alpha`, and whose others have this sum of `squares`. Both are
// in the safe range.
template <class V>
SHOAL_INLINE Reflection<V> safe_range_reflection(V alpha, RealOf<V> squares) {
  using R = RealOf<V>;
  const R beta = -copy_sign(safe_range_sqrt(squares + squared_modulus(alpha)), real_part(alpha));
  const V gap = alpha + V(-beta);
  return {safe_range_quotient(-gap, beta), beta, R(1),
          kIsSame<V, R> ? safe_range_quotient(V(1), real_part(gap))
                        : safe_range_quotient(conj(gap), squared_modulus(gap))};
}

// What is left of a column may be far smaller than the matrix, and its squares could underflow.
template <class Team, class V>
SHOAL_INLINE Reflection<V> find_scaled_reflection(V head, auto for_each_other) {
  using R = RealOf<V>;
  using Index = IndexOf<V>;
  Index field = largest_exponent_field(imaginary_part(head));
  for_each_other([&](V x) { field = max(field, largest_exponent_field(x)); });
  field = Team::max(field);
  const auto is_done = field == Index(0);

  const Index exponent = exponent_from_field<V>(max(field, largest_exponent_field(head)));
  const R scale = power_of_two<V>(-exponent);
  R squares(0);
  for_each_other([&](V x) { squares = squares + squared_modulus(x * scale); });
  const auto h = safe_range_reflection(select(is_done, V(1), head * scale), Team::sum(squares));
  return {select(is_done, V(0), h.tau),
          select(is_done, real_part(head), h.beta * power_of_two<V>(exponent)), scale,
          select(is_done, V(0), h.reciprocal)};
}

// Finds the H with H^H x = (beta, 0, ...). `for_each_other(visit)` visits this lane's share of the
// entries after the first.
template <class Team, class V>
SHOAL_INLINE Reflection<V> find_reflection(V head, auto for_each_other) {
  if constexpr (Team::kLanes == 1) {
    return find_scaled_reflection<Team>(head, for_each_other);
  } else {
    // Most columns need no scaling, and so spare the lanes a reduction.
    using R = RealOf<V>;
    R squares(0);
    for_each_other([&](V x) { squares = squares + squared_modulus(x); });
    squares = Team::sum(squares);
    const bool is_safe = squares > tiny<R>() * tiny<R>() &&
                         squares + squared_modulus(head) < power_of_two<R>(kExponentLimit<R> - 4);
    Reflection<V> h = safe_range_reflection(head, squares);
    if (Team::any(!is_safe)) [[unlikely]] {
      const Reflection<V> scaled = find_scaled_reflection<Team>(head, for_each_other);
      if (!is_safe) h = scaled;
    }
    return h;
  }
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
  if constexpr (IsOffChip<Team>) {
    if (a.row_stride == 1) {
      return with_dealt_columns<Team, V>(rows, [&]<class Column>() SHOAL_INLINE_LAMBDA {
        const Column dealt(rows, entry);
        const auto update = [&](int, Column& x) { x.subtract(dealt, x.dot(dealt) * tau); };
        Column::template for_each<true>(a, rows, columns, update);
      });
    }
  }
  for_each_few_rows<Team>(a.transposed(), columns, [&]<int kCount>(int, Matrix<V> x) {
    V weights[kCount];
    multiply_rows<kLoadsInFlight<Team, V>>(x, rows, [&](int i) { return conj(entry(i)); }, weights);
    SHOAL_UNROLL
    for (int c = 0; c < kCount; ++c) weights[c] = weights[c] * tau;
    overwrite<kCount, kLoadsInFlight<Team, V>>(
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
