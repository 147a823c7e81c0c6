// The Cholesky factorization A = L L^H. It works on the transpose, whose rows are L's columns.
#pragma once

#include "shoal/block/trailing.h"
#include "shoal/core/hermitian.h"

namespace shoal::block {

// Leaves the transpose of the Hermitian matrix in the upper triangle.
template <int kThreads, Source kSource, class T, int N>
SHOAL_INLINE void mirror_source(Padded<T, N, N> a) {
  if constexpr (kSource != Source::kUpper || sizeof(T) != sizeof(RealOf<T>)) {
    // Row i and row N - 1 - i of the triangle have N + 1 entries between them.
    for_each_index<kThreads>(N * (N + 1) / 2, [&](unsigned entry) {
      const auto pair = static_cast<int>(entry / (N + 1));
      const auto place = static_cast<int>(entry % (N + 1));
      const int i = place < N - pair ? pair : N - 1 - pair;
      const int j = place < N - pair ? pair + place : place - 1;
      a.row(i)[j] = hermitian_entry(kSource, a.row(j)[i], a.row(i)[j]);
    });
    sync();
  }
}

// One wave finishes the panel's rows in as many columns as it has lanes.
template <int kPanel, class T, int N>
SHOAL_INLINE void factor_panel_corner(Padded<T, N, N> a, int first, int& status) {
  using Lanes = group::Group<wave::kWidth>;
  const int j = first + wave::lane();
  const auto is_stored = [&](int r) { return first + r <= j && j < N; };
  T x[kPanel];
  SHOAL_UNROLL
  for (int r = 0; r < kPanel; ++r) x[r] = is_stored(r) ? a.row(first + r)[j] : T(0);
  SHOAL_UNROLL
  for (int k = 0; k < kPanel; ++k) {
    if (N % kPanel != 0 && k >= N % kPanel && first + k >= N) continue;
    const CholeskyPivot<RealOf<T>> pivot(Lanes::broadcast(real_part(x[k]), k), first + k, status);
    x[k] = select(wave::lane() == k, T(pivot.root), x[k] * pivot.reciprocal);
    SHOAL_UNROLL
    for (int r = 0; r < kPanel; ++r) {
      if (r > k) x[r] = subtract_product(x[r], conj(Lanes::broadcast(x[k], r)), x[k]);
    }
  }
  SHOAL_UNROLL
  for (int r = 0; r < kPanel; ++r) {
    if (is_stored(r)) a.row(first + r)[j] = x[r];
  }
}

// Overwrites the upper triangle of `a` with L^T, and the rest with anything. Returns the status.
template <int kThreads, int kPanel, Source kSource, class T, int N>
SHOAL_INLINE int cholesky(Padded<T, N, N> a) {
  constexpr Sweep kAdjoint = cholesky_sweeps(Triangle::kUpper).sweep[0];
  struct Status {
    int value;
  };
  int& shared_status = shared_memory<Status>().value;
  int status = 0;
  mirror_source<kThreads, kSource>(a);
  SHOAL_NO_UNROLL
  for (int first = 0;; first += kPanel) {
    if (thread() < wave::kWidth) factor_panel_corner<kPanel>(a, first, status);
    if (thread() == 0) shared_status = status;
    sync();
    if (first + kPanel >= N) return shared_status;
    finish_panel_rows<kThreads, kAdjoint, kPanel>(a, first, first + wave::kWidth);
    sync();
    update_upper_triangle<kThreads, kAdjoint, kPanel>(a, first);
    sync();
  }
}

// An entry of L or L^H: NaN in its triangle if the factorization failed, and zero in the other.
template <Triangle kTriangle, class T, int N>
SHOAL_INLINE T factor_entry(Padded<T, N, N> a, int status, int i, int j) {
  if (kTriangle == Triangle::kLower ? j > i : j < i) return T(0);
  if (status != 0) return not_a_number<T>();
  if (kTriangle == Triangle::kLower) return a.row(j)[i];
  return select(i == j, a.row(i)[j], conj(a.row(i)[j]));
}

}  // namespace shoal::block
