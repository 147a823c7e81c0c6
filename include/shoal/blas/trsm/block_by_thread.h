// Substitution for many right-hand sides: each thread takes one.
#pragma once

#include "shoal/blas/trsm/subblock.h"

namespace shoal::block {

// Solves for the `kRows` unknowns from `first`, of which those before them in the sweep are in x.
template <Sweep kSweep, int N, int kPanel, int kRows, class Matrix, class Given, class Unknown>
SHOAL_INLINE void solve_for_run(Matrix a, int first, Given b, Unknown x) {
  using T = typename Matrix::T;
  constexpr int kWhole = N / kPanel * kPanel;
  T sum[kRows];
  b.read(first, sum);
  const auto subtract_run = [&]<int kDepth>(int k) {
    T solved[kDepth];
    x.read(k, solved);
    for_each_entry<kSweep, kRows, kDepth>(a, first, k, [&](int r, int c, T entry) {
      sum[r] = subtract_product(sum[r], entry, solved[c]);
    });
  };
  if constexpr (kSweep.is_forward()) {
    SHOAL_NO_UNROLL
    for (int k = 0; k < first; k += kPanel) subtract_run.template operator()<kPanel>(k);
  } else if constexpr (kRows == kPanel) {
    if constexpr (kWhole < N) subtract_run.template operator()<N - kWhole>(kWhole);
    SHOAL_NO_UNROLL
    for (int k = kWhole - kPanel; k > first; k -= kPanel)
      subtract_run.template operator()<kPanel>(k);
  }
  solve_piece<kSweep>(a, first, sum);
  x.write(first, sum);
}

// Brings the `kRows` rows of op(T) from `first` into shared memory. Every thread reads all of them,
// and would wait for each in turn if they stayed in global memory.
template <int kThreads, Sweep kSweep, int N, int kPanel, int kRows, class Matrix>
SHOAL_INLINE auto stage_band(Matrix a, int first) {
  using T = typename Matrix::T;
  constexpr int kLength = kChunkLength<T, Matrix::kStride>;
  constexpr bool kIsTurned = is_transposed(kSweep.transpose);
  constexpr int kStride = kIsTurned ? kPanel : padded(N);
  T* band = static_cast<T*>(dynamic_memory());
  const int origin = kIsTurned ? first : first * kStride;

  const int begin = kSweep.is_forward() ? 0 : first;
  const int depth = kSweep.is_forward() ? first + kRows : N - first;
  const int chunks = ((kIsTurned ? kRows : depth) + kLength - 1) / kLength;
  sync();
  for_each_index<kThreads>(chunks * (kIsTurned ? depth : kRows), [&](int chunk) {
    const int i = kIsTurned ? begin + chunk / chunks : first + chunk / chunks;
    const int j = (kIsTurned ? first : begin) + chunk % chunks * kLength;
    start_chunk<Matrix::kStride>(band + (i * kStride + j - origin), a.at(i, j));
  });
  wave::finish_copies();
  sync();
  return Dense<T, kStride>{band, origin};
}

// x = op(T)^-1 b. The two may be the same vector. The whole block calls this, whether or not each
// thread's x exists.
template <int kThreads, bool kIsOnChip, Sweep kSweep, int N, int kPanel, class Matrix, class Given,
          class Unknown>
SHOAL_INLINE void substitute_by_thread(Matrix a, Given b, Unknown x) {
  constexpr bool kIsForward = kSweep.is_forward();
  constexpr int kWhole = N / kPanel * kPanel;
  const auto solve = [&]<int kRows>(int first) {
    if constexpr (kIsOnChip) {
      if (x.exists()) solve_for_run<kSweep, N, kPanel, kRows>(a, first, b, x);
    } else {
      const auto band = stage_band<kThreads, kSweep, N, kPanel, kRows>(a, first);
      if (x.exists()) solve_for_run<kSweep, N, kPanel, kRows>(band, first, b, x);
    }
  };
  if constexpr (!kIsForward && kWhole < N) solve.template operator()<N - kWhole>(kWhole);
  SHOAL_NO_UNROLL
  for (int done = 0; done < kWhole; done += kPanel) {
    solve.template operator()<kPanel>(kIsForward ? done : kWhole - kPanel - done);
  }
  if constexpr (kIsForward && kWhole < N) solve.template operator()<N - kWhole>(kWhole);
}

}  // namespace shoal::block
