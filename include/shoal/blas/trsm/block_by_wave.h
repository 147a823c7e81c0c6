// trsv by a block, for a few right-hand sides: each wave takes one, a block of rows at a time.
#pragma once

#include "shoal/blas/trsm/trsm.h"
#include "shoal/core/divisor.h"
#include "shoal/scope/block/matrix.h"

namespace shoal::block {

template <Trsm kTrsm, int N, int kChunk, class Matrix>
class WaveSubstitution {
  using T = typename Matrix::T;
  static constexpr bool kIsForward = kTrsm.is_forward();
  static constexpr int kRowBlock = wave::kWidth;
  static constexpr int kLastRowBlock = (N - 1) / kRowBlock * kRowBlock;

 public:
  // Overwrites x, which is in shared memory, with op(T)^-1 x.
  static SHOAL_INLINE void run(Matrix a, T* x) {
    SHOAL_NO_UNROLL
    for (int done = 0; done < N; done += kRowBlock) {
      const int first = kIsForward ? done : kLastRowBlock - done;
      WaveSubstitution row(a, first + wave::lane(), x);
      row.subtract_solved(kIsForward ? 0 : first + kRowBlock, kIsForward ? first : N, x);
      row.solve_row_block(first, x);
      wave::sync();
    }
  }

  // The same for a whole block that has a wave for each row block, and one x.
  static SHOAL_INLINE void run_together(Matrix a, T* x) {
    const int own = thread() - wave::lane();
    WaveSubstitution row(a, thread(), x);
    SHOAL_NO_UNROLL
    for (int done = 0; done < N; done += kRowBlock) {
      const int first = kIsForward ? done : kLastRowBlock - done;
      if (own == first) row.solve_row_block(first, x);
      sync();
      if (own < N && (kIsForward ? own > first : own < first))
        row.subtract_solved(first, min(first + kRowBlock, N), x);
    }
  }

 private:
  // Lanes past the end go through the motions with the last row.
  SHOAL_INLINE WaveSubstitution(Matrix a, int i, const T* x)
      : a_(a), i_(min(i, N - 1)), row_(a.at(i_, 0)), sum_(i < N ? x[i] : T(0)) {
    if (kTrsm.diagonal == Diagonal::kStored)
      by_diagonal_ = Divisor<T>(oriented<kTrsm.transpose>(row_[i_]));
  }

  static SHOAL_INLINE bool exists(int k) { return N % kChunk == 0 || k < N; }
  SHOAL_INLINE bool depends_on(int k) const { return kIsForward ? k < i_ : k > i_; }
  SHOAL_INLINE T unknown() const {
    return kTrsm.diagonal == Diagonal::kUnit ? sum_ : by_diagonal_.divide(sum_);
  }

  // This row of op(T) from column k, wherever that is in the triangle.
  template <bool kIsAllInside>
  SHOAL_INLINE void read_entries(int k, T (&entries)[kChunk]) const {
    constexpr bool kIsTransposed = is_transposed(kTrsm.transpose);
    constexpr int kLength = kIsTransposed ? 1 : kChunkLength<T, Matrix::kStride>;
    SHOAL_UNROLL
    for (int c = 0; c < kChunk; c += kLength) {
      T chunk[kLength] = {};
      if (exists(k + c) && (kIsAllInside || depends_on(kIsForward ? k + c : k + c + kLength - 1))) {
        load_vector<kLength>(kIsTransposed ? a_.at(k, i_, c) : row_ + k + c, chunk);
      }
      SHOAL_UNROLL
      for (int j = 0; j < kLength; ++j) entries[c + j] = oriented<kTrsm.transpose>(chunk[j]);
    }
  }

  SHOAL_INLINE void subtract_solved(int begin, int end, const T* x) {
    SHOAL_NO_UNROLL
    for (int k = begin; k < end; k += kChunk) {
      T entries[kChunk];
      read_entries<true>(k, entries);
      SHOAL_UNROLL
      for (int c = 0; c < kChunk; ++c) {
        if (exists(k + c)) sum_ = subtract_product(sum_, entries[c], x[k + c]);
      }
    }
  }

  SHOAL_INLINE void solve_row_block(int first, T* x) {
    SHOAL_NO_UNROLL
    for (int offset = 0; offset < kRowBlock; offset += kChunk) {
      const int k = first + (kIsForward ? offset : kRowBlock - kChunk - offset);
      if (k < N) solve_chunk(k);
    }
    if (first + wave::lane() < N) x[i_] = unknown();
  }

  SHOAL_INLINE void solve_chunk(int k) {
    T entries[kChunk];
    read_entries<false>(k, entries);
    SHOAL_UNROLL
    for (int step = 0; step < kChunk; ++step) {
      const int c = kIsForward ? step : kChunk - 1 - step;
      if (!exists(k + c)) continue;
      const T solved = group::Group<kRowBlock>::broadcast(unknown(), k + c);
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
