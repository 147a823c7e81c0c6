// Shoal's solvers for a user's kernel: one thread works on one matrix, in place.
//
// `b` is a vector `T[n]` or a matrix `T[n][k]`. A status is 0, or the first pivot, counted from 1,
// that is zero or in Cholesky not positive. The loops are unrolled, so these suit n up to about 12.
#pragma once

#include "shoal/linalg/cholesky/thread.h"
#include "shoal/linalg/inverse/thread.h"
#include "shoal/linalg/lu/thread.h"
#include "shoal/linalg/lu/thread_solve.h"
#include "shoal/op/teams.h"
#include "shoal/operations/qr.h"
#include "shoal/operations/spectral.h"

namespace shoal {

namespace op {

// The algorithms take writable views even of the factors that they only read.
template <class T, int kRows, int kColumns>
SHOAL_INLINE auto view(const T (&matrix)[kRows][kColumns]) {
  return thread::view(const_cast<T*>(reinterpret_cast<const T*>(&matrix)), Fixed<kRows>(),
                      Fixed<kColumns>());
}

template <class T, int kRows>
SHOAL_INLINE auto columns(T (&vector)[kRows]) {
  return thread::view(&vector[0], Fixed<kRows>(), Fixed<1>());
}

template <class T, int kRows, int kColumns>
SHOAL_INLINE auto columns(T (&matrix)[kRows][kColumns]) {
  return view(matrix);
}

// No pivot is above its row.
template <class T, int N, class Row>
SHOAL_INLINE void solve_with_factors(const T (&lu)[N][N], const IndexOf<T> (&pivots)[N],
                                     Row (&b)[N]) {
  thread::solve_with_factors(op::view(lu), &pivots[0], columns(b), lu_trsms(Transpose::kNone));
}

}  // namespace op

// Overwrites `a` with its factors, and returns the status. Pivots count from 0.
template <class T, int N>
SHOAL_INLINE IndexOf<T> lu_factor(T (&a)[N][N], IndexOf<T> (&pivots)[N]) {
  return thread::lu_factor(op::view(a), &pivots[0]);
}

// Overwrites b with the solution. Each pivot is from 0 to N - 1.
template <class T, int N, class Row>
SHOAL_INLINE void lu_solve(const T (&lu)[N][N], const IndexOf<T> (&pivots)[N], Row (&b)[N]) {
  IndexOf<T> downward[N];
  SHOAL_UNROLL
  for (int k = 0; k < N; ++k) downward[k] = pivots[k];
  thread::make_pivots_point_down<N>(&downward[0], Fixed<N>());
  op::solve_with_factors(lu, downward, b);
}

// Both of the above. Returns the status.
template <class T, int N, class Row>
SHOAL_INLINE IndexOf<T> solve(T (&a)[N][N], Row (&b)[N]) {
  IndexOf<T> pivots[N];
  const IndexOf<T> status = lu_factor(a, pivots);
  op::solve_with_factors(a, pivots, b);
  return status;
}

// Overwrites `a` with its inverse, and returns the status.
template <class T, int N>
SHOAL_INLINE IndexOf<T> inv(T (&a)[N][N]) {
  InverseRow<T> rows[N];
  IndexOf<T> pivots[N];
  return thread::gauss_jordan(op::view(a), &rows[0], &pivots[0]);
}

// Destroys `a`.
template <class T, int N>
SHOAL_INLINE T det(T (&a)[N][N]) {
  return thread::determinant(op::view(a)).value();
}

// Reads the lower triangle, overwrites `a` with L, and returns the status.
template <class T, int N>
SHOAL_INLINE IndexOf<T> cholesky(T (&a)[N][N]) {
  const IndexOf<T> status = thread::cholesky(op::view(a), Uplo::kLower);
  thread::arrange_factor(op::view(a), Triangle::kLower, status);
  return status;
}

// Overwrites b with the solution.
template <class T, int N, class Row>
SHOAL_INLINE void cho_solve(const T (&factor)[N][N], Row (&b)[N]) {
  thread::substitute(op::view(factor), op::columns(b), cholesky_trsms(Triangle::kLower));
}

// The rest leave `a` as it is, and give what shoal.linalg's functions do. They deduce each array's
// whole type, so that a user's own function of the same name is preferred.

// From the mean of a's triangles. `values` is real, and ascends.
template <op::Matrix A, class Values, op::Matrix Vectors>
SHOAL_INLINE void eigh(const A& a, Values& values, Vectors& vectors) {
  static_assert(op::kShape<A>.is_square() && op::kShape<Vectors> == op::kShape<A> &&
                op::kShape<Values> == op::kShape<A>.diagonal());
  op::run_alone<operations::Eigh>(a, values, vectors);
}

template <op::Matrix A, class Values>
SHOAL_INLINE void eigvalsh(const A& a, Values& values) {
  static_assert(op::kShape<A>.is_square() && op::kShape<Values> == op::kShape<A>.diagonal());
  op::run_alone<operations::Eigvalsh>(a, values);
}

// The thin factors: for an m x n matrix, with r = min(m, n), they are m x r and r x n.
template <op::Matrix A, op::Matrix Q, op::Matrix R>
SHOAL_INLINE void qr(const A& a, Q& q, R& r) {
  static_assert(op::kShape<Q> == op::kShape<A>.left() && op::kShape<R> == op::kShape<A>.right());
  op::run_alone<operations::Qr>(a, q, r);
}

// Thin too. `values` is real, and descends.
template <op::Matrix A, op::Matrix U, class Values, op::Matrix Vh>
SHOAL_INLINE void svd(const A& a, U& u, Values& values, Vh& vh) {
  static_assert(op::kShape<U> == op::kShape<A>.left() && op::kShape<Vh> == op::kShape<A>.right() &&
                op::kShape<Values> == op::kShape<A>.diagonal());
  op::run_alone<operations::Svd>(a, u, values, vh);
}

template <op::Matrix A, class Values>
SHOAL_INLINE void svdvals(const A& a, Values& values) {
  static_assert(op::kShape<Values> == op::kShape<A>.diagonal());
  op::run_alone<operations::Svdvals>(a, values);
}

// c = a b, where b and c are both vectors or both matrices. c may be a or b.
template <op::Matrix A, op::Array B, op::Array C>
SHOAL_INLINE void matmul(const A& a, const B& b, C& c) {
  using T = op::EntryOf<A>;
  constexpr op::Shape kA = op::kShape<A>;
  constexpr op::Shape kB = op::kShape<B>;
  static_assert(kB.rows == kA.columns && op::kShape<C> == op::Shape{kA.rows, kB.columns});
  T sums[kA.rows][kB.columns];
  thread::for_each_entry(op::view(sums), [&](int i, int j) {
    sums[i][j] = T(0);
    SHOAL_UNROLL
    for (int k = 0; k < kA.columns; ++k)
      sums[i][j] = add_product(sums[i][j], a[i][k], op::columns(b)(k, j));
  });
  thread::for_each_entry(op::view(sums), [&](int i, int j) { op::columns(c)(i, j) = sums[i][j]; });
}

}  // namespace shoal
