// Forward and back substitution.
#pragma once

#include "shoal/core/divisor.h"
#include "shoal/core/options.h"
#include "shoal/thread/matrix.h"

namespace shoal::thread {

// Overwrites b, which has a fixed number of columns, with T^-1 b for the given triangle T of `a`.
template <Triangle kTriangle, Diagonal kDiagonal, class M, class V, class Rows, int kColumns,
          class Stride>
SHOAL_INLINE void substitute(M a, Matrix<V, Rows, Fixed<kColumns>, Stride> b) {
  const int n = b.rows;
  const auto unknown = [n](int step) {
    return kTriangle == Triangle::kLower ? step : n - 1 - step;
  };
  SHOAL_UNROLL
  for (int step = 0; step < n; ++step) {
    const int i = unknown(step);
    V x[kColumns];
    SHOAL_UNROLL
    for (int c = 0; c < kColumns; ++c) x[c] = b(i, c);
    SHOAL_UNROLL
    for (int earlier = 0; earlier < step; ++earlier) {
      const int k = unknown(earlier);
      SHOAL_UNROLL
      for (int c = 0; c < kColumns; ++c) x[c] = subtract_product(x[c], a(i, k), b(k, c));
    }
    const Divisor<V> by_diagonal(a(i, i));
    SHOAL_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      b(i, c) = kDiagonal == Diagonal::kUnit ? x[c] : by_diagonal.divide(x[c]);
    }
  }
}

// The same for the transpose of T. This too reads `a` along its rows.
template <Triangle kTriangle, Diagonal kDiagonal, class M, class V, class Rows, int kColumns,
          class Stride>
SHOAL_INLINE void substitute_transposed(M a, Matrix<V, Rows, Fixed<kColumns>, Stride> b) {
  const int n = b.rows;
  const auto unknown = [n](int step) {
    return kTriangle == Triangle::kUpper ? step : n - 1 - step;
  };
  SHOAL_UNROLL
  for (int step = 0; step < n; ++step) {
    const int k = unknown(step);
    const Divisor<V> by_diagonal(a(k, k));
    V x[kColumns];
    SHOAL_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      x[c] = kDiagonal == Diagonal::kUnit ? b(k, c) : by_diagonal.divide(b(k, c));
      b(k, c) = x[c];
    }
    SHOAL_UNROLL
    for (int later = step + 1; later < n; ++later) {
      const int i = unknown(later);
      const V entry = a(k, i);
      SHOAL_UNROLL
      for (int c = 0; c < kColumns; ++c) b(i, c) = subtract_product(b(i, c), entry, x[c]);
    }
  }
}

}  // namespace shoal::thread
