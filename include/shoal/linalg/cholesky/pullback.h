// The reverse-mode derivative of potrf, by a team.
//
// With C the cotangent of L, that of the Hermitian matrix is the S for which 2 S conj(L) has the
// lower triangle of C. A column of S needs only those to its right, as in Takahashi's recurrence
// for an inverse. C's upper triangle is never used.
#pragma once

#include "shoal/blas/gemm.h"
#include "shoal/core/chunk.h"

namespace shoal::team {

// Overwrites C with S, given U = L^T.
template <class Team, class V>
SHOAL_INLINE void pull_back_cholesky(Matrix<V> u, Matrix<V> s, int n) {
  SHOAL_NO_UNROLL
  for (int j = n - 1; j >= 0; --j) {
    // Of a square root, so it is in range.
    const RealOf<V> reciprocal = RealOf<V>(1) / real_part(u(j, j));
    const auto solve = [&]<int kRows>(int, Matrix<V> rows) {
      V sums[kRows];
      const auto column = [&](int k) { return conj(u(j, j + 1 + k)); };
      multiply_rows(rows.from(0, j + 1), n - 1 - j, column, sums);
      SHOAL_UNROLL_TILE
      for (int r = 0; r < kRows; ++r)
        rows(r, j) = (rows(r, j) * RealOf<V>(0.5F) + -sums[r]) * reciprocal;
    };
    for_each_few_rows<Team>(s.from(j + 1, 0), n - 1 - j, solve);
    for_each<Team>(j + 1, n, [&](int i) { s(j, i) = conj(s(i, j)); });
    Team::sync();
    if (Team::lane() == 0) {
      solve.template operator()<1>(j, s.from(j, 0));
      s(j, j) = V(real_part(s(j, j)));
    }
    Team::sync();
  }
}

// The same on a GPU with a lane for each row, which stays in its registers. Both matrices are laid
// out for gemm, as they are or transposed, and U is destroyed.
template <IsSized Team, class V>
  requires(Team::kLanes >= Team::kSpec.n)
SHOAL_INLINE void pull_back_cholesky(Matrix<V> u, Matrix<V> s, int /*n*/) {
  using R = RealOf<V>;
  constexpr int N = Team::kSpec.n;
  constexpr int kStride = stride_for_gemm(N);
  constexpr int kAlignment = kStride | Team::kLanes;
  const int i = Team::lane();
  const auto for_each_entry = [i](auto visit) SHOAL_INLINE_LAMBDA {
    SHOAL_UNROLL
    for (int k = 0; k < N; ++k)
      if (i < N) visit(k);
    Team::sync();
  };

  // All lanes read a row of U together, and one reads a row of S, so these become contiguous.
  V row[N] = {};
  const Matrix<V> rows_of_u{u.data, kStride, 1};
  const Matrix<V> rows_of_s{s.data, kStride, 1};
  for_each_entry([&](int k) { row[k] = conj(u(k, i)); });
  for_each_entry([&](int k) { rows_of_u(k, i) = row[k]; });
  for_each_entry([&](int k) { row[k] = s(i, k); });
  if (i < N) rows_of_u(i, i) = V(R(1) / real_part(rows_of_u(i, i)));
  Team::sync();

  for_each_panel<N, 1>([&]<int kStep, int>() SHOAL_INLINE_LAMBDA {
    constexpr int kColumn = N - 1 - kStep;
    V read[N];
    load_vector_range<kAlignment, kColumn, N>(&rows_of_u(kColumn, 0), read);
    V sum(0);
    SHOAL_UNROLL
    for (int k = N - 1; k > kColumn; --k) sum = add_product(sum, row[k], read[k]);
    const V half = row[kColumn] * R(0.5F);
    const R reciprocal = real_part(read[kColumn]);
    R term(0);
    if (i > kColumn && i < N) {
      row[kColumn] = (half + -sum) * reciprocal;
      rows_of_s(kColumn, i) = conj(row[kColumn]);
      term = real_part(conj(row[kColumn]) * rows_of_u(kColumn, i));
    }
    term = Team::sum(term);
    Team::sync();
    if (i != kColumn) return;
    row[kColumn] = V((real_part(half) - term) * reciprocal);
    load_vector_range<kAlignment, kColumn + 1, N>(&rows_of_s(kColumn, 0), read);
    SHOAL_UNROLL
    for (int k = kColumn + 1; k < N; ++k) row[k] = read[k];
  });
  Team::sync();
  for_each_entry([&](int k) { s(i, k) = row[k]; });
}

}  // namespace shoal::team
