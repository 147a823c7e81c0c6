// The functions of shoal/solvers.h on dual numbers.
//
// Eliminations differentiate themselves. An iteration would stop when its values had converged,
// before its tangents, so the orthogonal factors have their derivatives in closed form.
#pragma once

#include "shoal/op/dual.h"
#include "shoal/solvers.h"

namespace shoal::op::dual {

template <class R, int kRows, int kColumns = kRows>
using Numbers = Number<R>[kRows][kColumns];

template <class R, int kRows, int kColumns>
SHOAL_INLINE void set_identity(Numbers<R, kRows, kColumns>& a) {
  for (int i = 0; i < kRows; ++i)
    for (int j = 0; j < kColumns; ++j) a[i][j] = i == j;
}

SHOAL_INLINE void exchange(auto& row, auto& other) {
  op::for_each_entry(
      [](auto& x, auto& y) {
        const auto kept = x;
        x = y;
        y = kept;
      },
      row, other);
}

SHOAL_INLINE void subtract_multiple(auto& row, auto factor, const auto& other) {
  op::for_each_entry([&](auto& x, auto y) { x -= factor * y; }, row, other);
}

SHOAL_INLINE void divide(auto& row, auto divisor) {
  op::for_each_entry([&](auto& x) { x /= divisor; }, row);
}

// Overwrites b with the solution for the upper triangle whose entries are `upper(i, j)`.
template <class Row, int N>
SHOAL_INLINE void substitute_back(auto upper, Row (&b)[N]) {
  for (int i = N - 1; i >= 0; --i) {
    for (int j = i + 1; j < N; ++j) dual::subtract_multiple(b[i], upper(i, j), b[j]);
    dual::divide(b[i], upper(i, i));
  }
}

template <int kTerms>
SHOAL_INLINE auto sum_of(auto term) {
  auto sum = term(0);
  for (int k = 1; k < kTerms; ++k) sum += term(k);
  return sum;
}

// p = left' change right, where `right(i, j)` gives an entry.
template <class R, int kRows, int kColumns, int kRank>
SHOAL_INLINE void project(const R (&left)[kRows][kRank], const R (&change)[kRows][kColumns],
                          auto right, R (&moved)[kRows][kRank], R (&p)[kRank][kRank]) {
  for (int j = 0; j < kRank; ++j) {
    for (int i = 0; i < kRows; ++i)
      moved[i][j] = sum_of<kColumns>([&](int k) { return change[i][k] * right(k, j); });
    for (int i = 0; i < kRank; ++i)
      p[i][j] = sum_of<kRows>([&](int k) { return left[k][i] * moved[k][j]; });
  }
}

}  // namespace shoal::op::dual

namespace shoal {

template <class R>
struct Traits<op::dual::Number<R>> : Traits<R> {};

template <class R, int N>
SHOAL_INLINE int lu_factor(op::dual::Numbers<R, N>& a, int (&pivots)[N]) {
  R values[N][N];
  op::dual::get_values(a, values);
  const int status = lu_factor(values, pivots);
  for (int k = 0; k < N; ++k) {
    op::dual::exchange(a[k], a[pivots[k]]);
    for (int i = k + 1; i < N; ++i) {
      a[i][k] /= a[k][k];
      for (int j = k + 1; j < N; ++j) a[i][j] -= a[i][k] * a[k][j];
    }
  }
  return status;
}

template <class R, int N, class Row>
SHOAL_INLINE void lu_solve(const op::dual::Numbers<R, N>& lu, const int (&pivots)[N], Row (&b)[N]) {
  for (int k = 0; k < N; ++k) op::dual::exchange(b[k], b[pivots[k]]);
  for (int i = 1; i < N; ++i)
    for (int j = 0; j < i; ++j) op::dual::subtract_multiple(b[i], lu[i][j], b[j]);
  op::dual::substitute_back([&](int i, int j) { return lu[i][j]; }, b);
}

template <class R, int N, class Row>
SHOAL_INLINE int solve(op::dual::Numbers<R, N>& a, Row (&b)[N]) {
  int pivots[N];
  const int status = shoal::lu_factor(a, pivots);
  shoal::lu_solve(a, pivots, b);
  return status;
}

template <class R, int N>
SHOAL_INLINE int inv(op::dual::Numbers<R, N>& a) {
  op::dual::Numbers<R, N> inverse;
  op::dual::set_identity(inverse);
  const int status = shoal::solve(a, inverse);
  op::dual::exchange(a, inverse);
  return status;
}

template <class R, int N>
SHOAL_INLINE op::dual::Number<R> det(op::dual::Numbers<R, N>& a) {
  int pivots[N];
  shoal::lu_factor(a, pivots);
  op::dual::Number<R> product = 1;
  for (int k = 0; k < N; ++k) product *= pivots[k] == k ? a[k][k] : -a[k][k];
  return product;
}

template <class R, int N>
SHOAL_INLINE int cholesky(op::dual::Numbers<R, N>& a) {
  R values[N][N];
  op::dual::get_values(a, values);
  for (int j = 0; j < N; ++j) {
    for (int i = j; i < N; ++i) {
      for (int k = 0; k < j; ++k) a[i][j] -= a[i][k] * a[j][k];
      a[i][j] = i == j ? sqrt(a[j][j]) : a[i][j] / a[j][j];
    }
    for (int i = 0; i < j; ++i) a[i][j] = 0;
  }
  return cholesky(values);
}

template <class R, int N, class Row>
SHOAL_INLINE void cho_solve(const op::dual::Numbers<R, N>& factor, Row (&b)[N]) {
  for (int i = 0; i < N; ++i) {
    for (int j = 0; j < i; ++j) op::dual::subtract_multiple(b[i], factor[i][j], b[j]);
    op::dual::divide(b[i], factor[i][i]);
  }
  op::dual::substitute_back([&](int i, int j) { return factor[j][i]; }, b);
}

template <class R, int N>
SHOAL_INLINE void eigh(const op::dual::Numbers<R, N>& a, op::dual::Number<R> (&values)[N],
                       op::dual::Numbers<R, N>& vectors) {
  R at[N][N];
  R change[N][N];
  R w[N];
  R v[N][N];
  R moved[N][N];
  R p[N][N];
  op::dual::get_values(a, at);
  op::dual::get_tangents(a, change);
  eigh(at, w, v);
  op::dual::project(v, change, [&](int i, int j) { return v[i][j]; }, moved, p);
  for (int j = 0; j < N; ++j) {
    values[j] = {w[j], p[j][j]};
    for (int i = 0; i < N; ++i) {
      const auto term = [&](int k) {
        return k == j ? R(0) : v[i][k] * op::dual::chain(1 / (w[j] - w[k]), p[k][j] + p[j][k]) / 2;
      };
      vectors[i][j] = {v[i][j], op::dual::sum_of<N>(term)};
    }
  }
}

template <class R, int N>
SHOAL_INLINE void eigvalsh(const op::dual::Numbers<R, N>& a, op::dual::Number<R> (&values)[N]) {
  op::dual::Numbers<R, N> vectors;
  shoal::eigh(a, values, vectors);
}

template <class R, int kRows, int kColumns, int kRank>
SHOAL_INLINE void qr(const op::dual::Numbers<R, kRows, kColumns>& a,
                     op::dual::Numbers<R, kRows, kRank>& q,
                     op::dual::Numbers<R, kRank, kColumns>& r) {
  using op::dual::sum_of;
  R at[kRows][kColumns];
  R change[kRows][kColumns];
  R left[kRows][kRank];
  R right[kRank][kColumns];
  op::dual::get_values(a, at);
  op::dual::get_tangents(a, change);
  qr(at, left, right);

  // The change over the square part of the triangle, and the skew part of that in q's basis.
  R over[kRows][kRank];
  R p[kRank][kRank];
  for (int j = 0; j < kRank; ++j) {
    for (int i = 0; i < kRows; ++i) {
      R rest = change[i][j];
      for (int k = 0; k < j; ++k) rest -= over[i][k] * right[k][j];
      over[i][j] = op::dual::chain(1 / right[j][j], rest);
    }
    for (int i = 0; i < kRank; ++i)
      p[i][j] = sum_of<kRows>([&](int k) { return left[k][i] * over[k][j]; });
  }
  const auto skew = [&](int i, int j) { return (i > j ? p[i][j] : 0) - (i < j ? p[j][i] : 0); };
  for (int j = 0; j < kRank; ++j) {
    for (int i = 0; i < kRows; ++i) {
      const R turn = sum_of<kRank>([&](int k) { return left[i][k] * (skew(k, j) - p[k][j]); });
      q[i][j] = {left[i][j], over[i][j] + turn};
    }
    for (int i = 0; i < kColumns; ++i) {
      const R moved = sum_of<kRows>([&](int k) { return left[k][j] * change[k][i]; });
      const R turn = sum_of<kRank>([&](int k) { return skew(j, k) * right[k][i]; });
      r[j][i] = {right[j][i], i < j ? R(0) : moved - turn};
    }
  }
}

template <class R, int kRows, int kColumns, int kRank>
SHOAL_INLINE void svd(const op::dual::Numbers<R, kRows, kColumns>& a,
                      op::dual::Numbers<R, kRows, kRank>& u, op::dual::Number<R> (&values)[kRank],
                      op::dual::Numbers<R, kRank, kColumns>& vh) {
  using op::dual::chain;
  using op::dual::sum_of;
  R at[kRows][kColumns];
  R change[kRows][kColumns];
  R left[kRows][kRank];
  R s[kRank];
  R right[kRank][kColumns];
  R moved[kRows][kRank];
  R p[kRank][kRank];
  op::dual::get_values(a, at);
  op::dual::get_tangents(a, change);
  svd(at, left, s, right);
  op::dual::project(left, change, [&](int i, int j) { return right[j][i]; }, moved, p);

  // How far vector j turns towards vector k: on the left for a sign of 1, and on the right for -1.
  const auto turn = [&](int k, int j, R sign) {
    const R alike = chain(1 / (s[j] - s[k]), p[k][j] + p[j][k]);
    return k == j ? R(0) : (alike + sign * chain(1 / (s[j] + s[k]), p[k][j] - p[j][k])) / 2;
  };
  for (int j = 0; j < kRank; ++j) {
    values[j] = {s[j], p[j][j]};
    for (int i = 0; i < kRows; ++i) {
      R slope = sum_of<kRank>([&](int k) { return left[i][k] * turn(k, j, 1); });
      if constexpr (kRows > kRank) {
        const R inside = sum_of<kRank>([&](int k) { return left[i][k] * p[k][j]; });
        slope += chain(1 / s[j], moved[i][j] - inside);
      }
      u[i][j] = {left[i][j], slope};
    }
    for (int i = 0; i < kColumns; ++i) {
      R slope = sum_of<kRank>([&](int k) { return right[k][i] * turn(k, j, -1); });
      if constexpr (kColumns > kRank) {
        const R whole = sum_of<kRows>([&](int k) { return left[k][j] * change[k][i]; });
        slope +=
            chain(1 / s[j], whole - sum_of<kRank>([&](int k) { return p[j][k] * right[k][i]; }));
      }
      vh[j][i] = {right[j][i], slope};
    }
  }
}

template <class R, int kRows, int kColumns, int kRank>
SHOAL_INLINE void svdvals(const op::dual::Numbers<R, kRows, kColumns>& a,
                          op::dual::Number<R> (&values)[kRank]) {
  op::dual::Numbers<R, kRows, kRank> u;
  op::dual::Numbers<R, kRank, kColumns> vh;
  shoal::svd(a, u, values, vh);
}

}  // namespace shoal
