// potrf: A = L L^H. It works on the transpose, whose rows are L's columns.
#pragma once

#include "linalg/cpu/blocked/tile.h"
#include "linalg/cpu/blocked/transfer.h"
#include "shoal/core/hermitian.h"
#include "shoal/linalg/cholesky/pivot.h"

namespace shoal::cpu::SHOAL_ISA::blocked {

// Leaves the transpose of the Hermitian matrix in the upper triangle.
template <class T>
void mirror_triangle(Rows<T> a, int n, Uplo uplo) {
  constexpr int kW = kFullWidth<T>;
  if (uplo == Uplo::kUpper) {
    if (kIsComplex<T>) transform(a, n, n, [](Vector<T> above) { return conj(above); });
    return;
  }
  for (int i = 0; i < n; i += kW) {
    for (int j = i; j < n; j += kW) {
      const TransposedSquare<T> below(a.from(j, i));
      for (int r = 0; r < kW; ++r) {
        a.store(i + r, j, hermitian_entry(uplo, below.row(r), a.load(i + r, j)));
      }
    }
  }
}

// Overwrites the upper triangle of `a` with L^T, and the rest with anything. Returns the status.
template <class T>
[[gnu::flatten, gnu::noinline]] int cholesky(Rows<T> a, int n, Uplo uplo, Lookahead<T> lookahead) {
  constexpr int kW = kFullWidth<T>;
  mirror_triangle(a, n, uplo);
  IndexOf<Entry<T>> status(0);
  for (int first = 0; first < n; first += kTileRows) {
    const int end = min(first + kTileRows, n);
    const int left = first / kW * kW;
    subtract_matrix_product<kIsComplex<T>>(a.from(first, left),
                                           a.entries().from(0, first).transposed(), a.from(0, left),
                                           end - first, n - left, first);
    for (int k = first; k < end; ++k) {
      lookahead.fetch_row(k);
      const CholeskyPivot<RealOf<Entry<T>>> pivot(real_part(a(k, k)), k, status);
      for (int j = left; j < n; j += kW) {
        const Vector<T> finished = a.load(k, j) * spread(pivot.reciprocal);
        const auto is_diagonal = count_from<T>(j) == RealOf<Vector<T>>(k);
        a.store(k, j, select(is_diagonal, Vector<T>(spread(pivot.root)), finished));
      }
      for (int i = k + 1; i < end; ++i) {
        const Vector<T> weight = conj(spread(a(k, i)));
        for (int j = left; j < n; j += kW) {
          a.store(i, j, subtract_product(a.load(i, j), weight, a.load(k, j)));
        }
      }
    }
  }
  return status[0];
}

// Leaves L or L^H in its triangle, or NaN if the factorization failed, and zero in the other.
template <class T>
[[gnu::flatten, gnu::noinline]] void arrange_factor(Rows<T> a, int n, Triangle triangle,
                                                    int status) {
  using Real = RealOf<Vector<T>>;
  constexpr int kW = kFullWidth<T>;
  const Vector<T> zero(0);
  if (status != 0) fill(a, n, n, not_a_number<Vector<T>>());
  for (int i = 0; i < n; i += kW) {
    for (int j = i; j < n; j += kW) {
      if (triangle == Triangle::kLower) {
        const TransposedSquare<T> above(a.from(i, j));
        for (int r = 0; r < kW; ++r) a.store(i + r, j, zero);
        for (int r = 0; r < kW; ++r) {
          a.store(j + r, i, select(count_from<T>(i) > Real(j + r), zero, above.row(r)));
        }
      } else {
        for (int r = 0; r < kW; ++r) {
          const Vector<T> entry = a.load(i + r, j);
          const Real column = count_from<T>(j);
          const Vector<T> kept = select(column == Real(i + r), entry, conj(entry));
          a.store(j + r, i, zero);
          a.store(i + r, j, select(column < Real(i + r), zero, kept));
        }
      }
    }
  }
}

}  // namespace shoal::cpu::SHOAL_ISA::blocked
