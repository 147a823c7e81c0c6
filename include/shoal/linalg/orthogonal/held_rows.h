// What steqr or bdsqr keeps in the registers of a GPU's lone lane.
//
// Registers cannot be indexed at run time. So a sweep has code for each of its steps, begins at the
// first, and skips those after the last that it needs.
#pragma once

#include "shoal/linalg/orthogonal/scratch.h"

namespace shoal::team {

// As Diagonals.
template <class R, int N>
struct HeldDiagonals {
  static constexpr int n = N;  // NOLINT(readability-identifier-naming)
  R* d;
  R* e;

  SHOAL_INLINE HeldDiagonals(R (&own_d)[N], R (&own_e)[N], Diagonals<R> from) : d(own_d), e(own_e) {
    SHOAL_UNROLL
    for (int i = 0; i < N; ++i) {
      d[i] = from.d[i];
      e[i] = i + 1 < N ? from.e[i] : R(0);
    }
  }

  SHOAL_INLINE void store_values(Diagonals<R> to) const {
    SHOAL_UNROLL
    for (int i = 0; i < N; ++i) to.d[i] = d[i];
  }

  SHOAL_INLINE R pick_from(const R* entries, int count, int index) const {
    R found = entries[0];
    SHOAL_UNROLL
    for (int i = 1; i < N; ++i)
      if (i < count) found = select(i == index, entries[i], found);
    return found;
  }

  SHOAL_INLINE void set(R* entries, int index, R value) const {
    SHOAL_UNROLL
    for (int i = 0; i < N; ++i) entries[i] = select(i == index, value, entries[i]);
  }

  template <int kUnrolling>
  SHOAL_INLINE void for_each_step(int /*begin*/, int end, auto step) const {
    // From comparisons the compiler would see that it can leave early, and then copy every register
    // that it holds on each way out.
    const unsigned steps = (1U << end) - 1;
    SHOAL_UNROLL
    for (int i = 0; i + 1 < N; ++i)
      if ((steps >> i & 1) != 0) step(i);
  }
};

// A matrix with `kRows`, which may be none, and N columns.
template <class V, int kRows, int N>
class HeldRows {
 public:
  SHOAL_INLINE explicit HeldRows(Matrix<V> z) {
    SHOAL_UNROLL
    for (int e = 0; e < kRows * N; ++e) x_[e / N][e % N] = z(e / N, e % N);
  }

  SHOAL_INLINE void store(Matrix<V> z) const {
    SHOAL_UNROLL
    for (int e = 0; e < kRows * N; ++e) z(e / N, e % N) = x_[e / N][e % N];
  }

  // Columns j and j + 1.
  SHOAL_INLINE void rotate(int j, Rotation<RealOf<V>> rotation) {
    SHOAL_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const V left = x_[i][j];
      const V right = x_[i][j + 1];
      // In this order, each result can take its operand's register.
      x_[i][j + 1] = add_scaled(right * rotation.cosine, left, -rotation.sine);
      x_[i][j] = add_scaled(right * rotation.sine, left, rotation.cosine);
    }
  }

 private:
  V x_[kRows > 0 ? kRows : 1][N];
};

}  // namespace shoal::team
