// Substitution for a few right-hand sides: each wave takes one, with a lane for each row of a band.
#pragma once

#include "shoal/block/matrix.h"
#include "shoal/core/divisor.h"
#include "shoal/core/sweeps.h"

namespace shoal::block {

template <Sweep kSweep, int N, int kRun, class Matrix>
class WaveSubstitution {
  using T = typename Matrix::T;
  static constexpr bool kIsForward = kSweep.is_forward();
  static constexpr int kBand = wave::kWidth;

 public:
  // Overwrites x, which is in shared memory, with op(T)^-1 x.
  static SHOAL_INLINE void run(Matrix a, T* x) {
    constexpr int kLastBand = (N - 1) / kBand * kBand;
    SHOAL_NO_UNROLL
    for (int done = 0; done < N; done += kBand) {
      const int first = kIsForward ? done : kLastBand - done;
      // Lanes past the end repeat the last row.
      WaveSubstitution row(a, smaller(first + wave::lane(), N - 1), x);
      SHOAL_NO_UNROLL
      for (int k = kIsForward ? 0 : first + kBand; k < (kIsForward ? first : N); k += kRun) {
        row.subtract_solved(k, x);
      }
      SHOAL_NO_UNROLL
      for (int offset = 0; offset < kBand; offset += kRun) {
        const int k = first + (kIsForward ? offset : kBand - kRun - offset);
        if (k < N) row.solve_run(k);
      }
      wave::sync();
      if (first + wave::lane() < N) x[row.i_] = row.unknown();
      wave::sync();
    }
  }

 private:
  SHOAL_INLINE WaveSubstitution(Matrix a, int i, const T* x) : a_(a), i_(i), sum_(x[i]) {
    if (kSweep.diagonal == Diagonal::kStored)
      by_diagonal_ = Divisor<T>(oriented<kSweep.transpose>(*a.at(i, i)));
  }

  static SHOAL_INLINE bool exists(int k) { return N % kRun == 0 || k < N; }
  SHOAL_INLINE bool depends_on(int k) const { return kIsForward ? k < i_ : k > i_; }
  SHOAL_INLINE T unknown() const {
    return kSweep.diagonal == Diagonal::kUnit ? sum_ : by_diagonal_.divide(sum_);
  }

  // This row of op(T) from column k, wherever that is in the triangle.
  SHOAL_INLINE void read_entries(int k, T (&entries)[kRun]) const {
    constexpr bool kIsTurned = is_transposed(kSweep.transpose);
    constexpr int kLength = kIsTurned ? 1 : kChunkLength<T, Matrix::kStride>;
    SHOAL_UNROLL
    for (int c = 0; c < kRun; c += kLength) {
      T chunk[kLength] = {};
      if (exists(k + c) && depends_on(kIsForward ? k + c : k + c + kLength - 1)) {
        read_run<kLength>(kIsTurned ? a_.at(k, i_, c) : a_.at(i_, k + c), chunk);
      }
      SHOAL_UNROLL
      for (int j = 0; j < kLength; ++j) entries[c + j] = oriented<kSweep.transpose>(chunk[j]);
    }
  }

  SHOAL_INLINE void subtract_solved(int k, const T* x) {
    T entries[kRun];
    read_entries(k, entries);
    SHOAL_UNROLL
    for (int c = 0; c < kRun; ++c) {
      if (exists(k + c)) sum_ = subtract_product(sum_, entries[c], x[k + c]);
    }
  }

  SHOAL_INLINE void solve_run(int k) {
    T entries[kRun];
    read_entries(k, entries);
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
  T sum_;
  Divisor<T> by_diagonal_;
};

}  // namespace shoal::block
