// getrf by a block: right-looking elimination with partial pivoting, a panel at a time.
#pragma once

#include "shoal/linalg/blocked/right_looking.h"
#include "shoal/linalg/lu/block_panel.h"
#include "shoal/linalg/lu/determinant.h"

namespace shoal::block {

// One wave needs no second round of the pivot search, so it takes a panel alone if its registers
// can.
constexpr int kMostLaneBytes = 256;
template <class T, int M, int kPanel>
constexpr bool kPanelFitsOneWave = M * kPanel * sizeof(T) <= kMostLaneBytes * wave::kWidth;

template <class T, int M, int kThreads, int kPanel>
using PanelIamax = Optional<(kThreads > wave::kWidth && !kPanelFitsOneWave<T, M, kPanel>),
                            Iamax<T, kPanel, kThreads / wave::kWidth>>;

constexpr Trsm kUnitLower{Triangle::kLower, Diagonal::kUnit, Transpose::kNone};

template <int kPanel, class Panel, class Matrix>
SHOAL_INLINE void eliminate_panel(Matrix a, int first, int* pivots, auto& moves, auto&& extra) {
  constexpr int kSteps = Matrix::kRows < Matrix::kColumns ? Matrix::kRows : Matrix::kColumns;
  Panel panel(a, first, extra);
  int own_pivot = 0;
  SHOAL_UNROLL
  for (int k = 0; k < kPanel; ++k) {
    if (kSteps % kPanel == 0 || k < kSteps % kPanel || first + k < kSteps)
      own_pivot = select(thread() == k, panel.eliminate(k), own_pivot);
  }
  if (thread() < kPanel && first + thread() < kSteps) pivots[first + thread()] = own_pivot;
  panel.store(moves);
}

template <int kThreads, int kPanel, class Matrix, class Side, int kSlots>
SHOAL_INLINE void factor_panel(Matrix a, int first, int* pivots, auto& iamax, Side side,
                               Moves<kSlots>& moves) {
  if constexpr (kThreads > wave::kWidth) {
    eliminate_panel<kPanel, BlockPanel<kThreads, kSlots, kPanel, Matrix>>(a, first, pivots, moves,
                                                                          iamax);
  } else {
    // The later panels have fewer rows.
    constexpr int kFewer = (kSlots + 1) / 2;
    if (kFewer < kSlots && Matrix::kRows - first <= kFewer * kThreads) {
      eliminate_panel<kPanel, WavePanel<kFewer, kPanel, Matrix, Side>>(a, first, pivots, moves,
                                                                       side);
    } else {
      eliminate_panel<kPanel, WavePanel<kSlots, kPanel, Matrix, Side>>(a, first, pivots, moves,
                                                                       side);
    }
  }
}

// Finishes U's rows beside a panel, from column `begin` on. A wide matrix may end with fewer.
template <int kThreads, int kPanel, class Multipliers, class T, int M, int N, int kWidth>
SHOAL_INLINE void finish_upper_rows(Multipliers l, Pivoted<T, M, N, kWidth> a, int first,
                                    int begin) {
  if (M >= N || first + kPanel <= M) {
    finish_panel_rows<kThreads, kUnitLower, kPanel>(l, a, first, begin);
  } else if constexpr (M < N && M % kPanel != 0) {
    finish_panel_rows<kThreads, kUnitLower, M % kPanel>(l, a, first, begin);
  }
  sync();
}

// Leaves the factors in `a` as LAPACK's getrf does, with 0-based `pivots` in shared memory. The
// columns before a block column must have been taken out of it. If the panel fits one wave, a
// right-hand side in shared memory may be given, and becomes L^-1 P b.
template <int kThreads, int kPanel, class T, int M, int N, int kWidth,
          class Side = decltype(nullptr)>
SHOAL_INLINE void lu_factor(Pivoted<T, M, N, kWidth> a, int* pivots,
                            PanelIamax<T, M, kThreads, kPanel>& iamax, Side side = nullptr) {
  constexpr bool kFitsOneWave = kPanelFitsOneWave<T, M, kPanel>;
  constexpr int kPanelThreads = kFitsOneWave ? wave::kWidth : kThreads;
  constexpr bool kLooksAhead = kFitsOneWave && kHasSpareWaves<kThreads>;
  const bool is_in_panel = !kFitsOneWave || is_first_wave<kThreads>();
  const int end = a.end_column();
  SHOAL_NO_UNROLL
  for (int first = a.first_column;; first += kPanel) {
    const int next = first + kPanel;
    Moves<(M + kPanelThreads - 1) / kPanelThreads> moves{};
    if (is_in_panel) factor_panel<kPanelThreads, kPanel>(a, first, pivots, iamax, side, moves);
    if constexpr (kLooksAhead) {
      if (!is_in_panel && first > a.first_column && next < end)
        update_columns<kThreads, kPanelThreads, kUnitLower, kPanel>(a, a, first - kPanel, next,
                                                                    end);
      sync();
    }
    if (is_in_panel) moves.apply(a);
    sync();
    if (next >= end) break;

    finish_upper_rows<kThreads, kPanel>(a, a, first, next);
    if (next >= M) break;
    update_columns<kThreads, 0, kUnitLower, kPanel>(a, a, first, next,
                                                    kLooksAhead ? next + kPanel : end);
    sync();
  }
}

// The next two are for one whole wave, and give the result to its first lane.

template <class T, int M, int N>
SHOAL_INLINE int lu_status(Pivoted<T, M, N> lu) {
  constexpr int kSteps = M < N ? M : N;
  int from_end = 0;
  for (int k = wave::lane(); k < kSteps; k += wave::kWidth) {
    if (is_zero(*lu.at(k, k))) from_end = max(from_end, kSteps - k);
  }
  from_end = group::Group<wave::kWidth>::max(from_end);
  return from_end == 0 ? 0 : kSteps - from_end + 1;
}

template <class T, int N>
SHOAL_INLINE Scaled<T> determinant(Pivoted<T, N, N> lu, const int* pivots) {
  Scaled<T> product;
  for (int k = wave::lane(); k < N; k += wave::kWidth) {
    product = extend_determinant(product, *lu.at(k, k), pivots[k] != k);
  }
  return group::Group<wave::kWidth>::reduce(product,
                                            [](Scaled<T> x, Scaled<T> y) { return x.times(y); });
}

}  // namespace shoal::block
