// Substitution for a few right-hand sides: each wave takes one, with a lane for each row of a band.
#pragma once

#include "shoal/blas/trsm/trsm.h"
#include "shoal/core/divisor.h"
#include "shoal/scope/block/matrix.h"

namespace shoal::block {

template <Sweep kSweep, int N, int kRun, class Matrix>
class WaveSubstitution {
  using T = typename Matrix::T;
  static constexpr bool kIsForward = kSweep.is_forward();
  static constexpr int kBand = wave::kWidth;
  static constexpr int kLastBand = (N - 1) / kBand * kBand;

 public:
  // Overwrites x, which is in shared memory, with op(T)^-1 x.
  static SHOAL_INLINE void run(Matrix a, T* x) {
    SHOAL_NO_UNROLL
    for (int done = 0; done < N; done += kBand) {
      const int first = kIsForward ? done : kLastBand - done;
      WaveSubstitution row(a, first + wave::lane(), x);
      row.subtract_solved(kIsForward ? 0 : first + kBand, kIsForward ? first : N, x);
      row.solve_band(first, x);
      wave::sync();
    }
  }

  // The same for a whole block that has a wave for each band, and one x.
  static SHOAL_INLINE void run_together(Matrix a, T* x) {
    const int own = thread() - wave::lane();
    WaveSubstitution row(a, thread(), x);
    SHOAL_NO_UNROLL
    for (int done = 0; done < N; done += kBand) {
      const int first = kIsForward ? done : kLastBand - done;
      if (own == first) row.solve_band(first, x);
      sync();
      if (own < N && (kIsForward ? own > first : own < first))
        row.subtract_solved(first, smaller(first + kBand, N), x);
    }
  }

 private:
  // Lanes past the end go through the motions with the last row.
  SHOAL_INLINE WaveSubstitution(Matrix a, int i, const T* x)
      : a_(a), i_(smaller(i, N - 1)), row_(a.at(i_, 0)), sum_(i < N ? x[i] : T(0)) {
    if (kSweep.diagonal == Diagonal::kStored)
      by_diagonal_ = Divisor<T>(oriented<kSweep.transpose>(row_[i_]));
  }

  static SHOAL_INLINE bool exists(int k) { return N % kRun == 0 || k < N; }
  SHOAL_INLINE bool depends_on(int k) const { return kIsForward ? k < i_ : k > i_; }
  SHOAL_INLINE T unknown() const {
    return kSweep.diagonal == Diagonal::kUnit ? sum_ : by_diagonal_.divide(sum_);
  }

  // This row of op(T) from column k, wherever that is in the triangle.
  template <bool kIsAllInside>
  SHOAL_INLINE void read_entries(int k, T (&entries)[kRun]) const {
    constexpr bool kIsTurned = is_transposed(kSweep.transpose);
    constexpr int kLength = kIsTurned ? 1 : kChunkLength<T, Matrix::kStride>;
    SHOAL_UNROLL
    for (int c = 0; c < kRun; c += kLength) {
      T chunk[kLength] = {};
      if (exists(k + c) && (kIsAllInside || depends_on(kIsForward ? k + c : k + c + kLength - 1))) {
        read_run<kLength>(kIsTurned ? a_.at(k, i_, c) : row_ + k + c, chunk);
      }
      SHOAL_UNROLL
      for (int j = 0; j < kLength; ++j) entries[c + j] = oriented<kSweep.transpose>(chunk[j]);
    }
  }

  SHOAL_INLINE void subtract_solved(int begin, int end, const T* x) {
    SHOAL_NO_UNROLL
    for (int k = begin; k < end; k += kRun) {
      T entries[kRun];
      read_entries<true>(k, entries);
      SHOAL_UNROLL
      for (int c = 0; c < kRun; ++c) {
        if (exists(k + c)) sum_ = subtract_product(sum_, entries[c], x[k + c]);
      }
    }
  }

  SHOAL_INLINE void solve_band(int first, T* x) {
    SHOAL_NO_UNROLL
    for (int offset = 0; offset < kBand; offset += kRun) {
      const int k = first + (kIsForward ? offset : kBand - kRun - offset);
      if (k < N) solve_run(k);
    }
    if (first + wave::lane() < N) x[i_] = unknown();
  }

  SHOAL_INLINE void solve_run(int k) {
    T entries[kRun];
    read_entries<false>(k, entries);
    SHOAL_UNROLL
    for (int step = 0; step < kRun; ++step) {
      const int c = kIsForward ? step : kRun - 1 - step;
      if (!exists(k + c)) continue;
      const T solved = group::Group<kBand>::broadcast(unknown(), k + c);
      if (depends_on(k + c)) sum_ = subtract_product(sum_, entries[c], solved);
    }
  }

  Matrix a_;
  int i_;
  const T* row_;
  T sum_;
  Divisor<T> by_diagonal_;
};

}  // namespace shoal::block
