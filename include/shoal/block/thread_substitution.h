// Substitution for many right-hand sides: each thread takes one, and needs no barrier.
#pragma once

#include "shoal/block/pieces.h"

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

// x = op(T)^-1 b. The two may be the same vector.
template <Sweep kSweep, int N, int kPanel, class Matrix, class Given, class Unknown>
SHOAL_INLINE void substitute_by_thread(Matrix a, Given b, Unknown x) {
  constexpr bool kIsForward = kSweep.is_forward();
  constexpr int kWhole = N / kPanel * kPanel;
  if constexpr (!kIsForward && kWhole < N)
    solve_for_run<kSweep, N, kPanel, N - kWhole>(a, kWhole, b, x);
  SHOAL_NO_UNROLL
  for (int done = 0; done < kWhole; done += kPanel) {
    solve_for_run<kSweep, N, kPanel, kPanel>(a, kIsForward ? done : kWhole - kPanel - done, b, x);
  }
  if constexpr (kIsForward && kWhole < N)
    solve_for_run<kSweep, N, kPanel, N - kWhole>(a, kWhole, b, x);
}

}  // namespace shoal::block
