// Gaussian elimination with partial pivoting, a panel of columns at a time.
#pragma once

#include "shoal/block/pivoting.h"
#include "shoal/block/trailing.h"
#include "shoal/core/determinant.h"

namespace shoal::block {

// The columns that start at `first`, from that position down, with whole rows in registers.
template <int kThreads, int kWidth, class T, int M, int N>
class LuPanel {
  using Matrix = Pivoted<T, M, N>;
  static constexpr int kSlots = (M + kThreads - 1) / kThreads;
  static constexpr int kLength = kTileColumns<T>;

 public:
  SHOAL_INLINE LuPanel(Matrix a, int first) : a_(a), first_(first) {
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      position_[s] = first + s * kThreads + thread();
      row_[s] = position_[s] < M ? a.order[position_[s]] : 0;
    }
    for_each_chunk([](bool exists, const T* chunk, T* values) {
      T read[kLength] = {};
      if (exists) read_run<kLength>(chunk, read);
      SHOAL_UNROLL
      for (int j = 0; j < kLength; ++j) values[j] = read[j];
    });
  }

  // Clears the panel's column k, and returns the position that its pivot came from.
  SHOAL_INLINE int eliminate(int k) {
    const int diagonal = first_ + k;
    Claim claims[kSlots];
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      claims[s] =
          Claim::of(entry_[s][k], position_[s], position_[s] >= diagonal && position_[s] < M);
    }
    T pivot_row[kWidth];
    auto& election = shared_memory<Election<T, kWidth, kThreads / wave::kWidth>>();
    const int other = election.hold(k, claims, entry_, pivot_row).position();

    const auto by_pivot = pivot_divisor<ZeroPivot::kKeep>(pivot_row[k]);
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      position_[s] = select(position_[s] == other, diagonal,
                            select(position_[s] == diagonal, other, position_[s]));
      if (position_[s] <= diagonal || position_[s] >= M) continue;
      entry_[s][k] = by_pivot.divide(entry_[s][k]);
      SHOAL_UNROLL
      for (int j = 0; j < kWidth; ++j) {
        if (j > k) entry_[s][j] = subtract_product(entry_[s][j], entry_[s][k], pivot_row[j]);
      }
    }
    return other;
  }

  SHOAL_INLINE void store() {
    for_each_chunk([](bool exists, T* chunk, const T* values) {
      T written[kLength];
      SHOAL_UNROLL
      for (int j = 0; j < kLength; ++j) written[j] = values[j];
      if (exists) write_run<kLength>(chunk, written);
    });
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      if (position_[s] < M) a_.order[position_[s]] = row_[s];
    }
  }

 private:
  template <class Visit>
  SHOAL_INLINE void for_each_chunk(Visit visit) {
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      SHOAL_UNROLL
      for (int j = 0; j < kWidth; j += kLength) {
        visit(position_[s] < M && (N % kWidth == 0 || first_ + j < N),
              a_.unmoved_row(row_[s]) + first_ + j, &entry_[s][j]);
      }
    }
  }

  Matrix a_;
  int first_;
  int position_[kSlots];
  int row_[kSlots];
  T entry_[kSlots][kWidth];
};

// One wave needs no second round of an election, so it takes a panel alone if its registers can.
constexpr int kMostLaneBytes = 256;

template <int kThreads, int kPanel, class T, int M, int N>
SHOAL_INLINE void factor_panel(Pivoted<T, M, N> a, int first, int* pivots) {
  constexpr int kSteps = M < N ? M : N;
  constexpr bool kFitsOneWave = M * kPanel * sizeof(T) <= kMostLaneBytes * wave::kWidth;
  if (kFitsOneWave && !is_first_wave<kThreads>()) return;
  LuPanel<kFitsOneWave ? wave::kWidth : kThreads, kPanel, T, M, N> panel(a, first);
  SHOAL_UNROLL
  for (int k = 0; k < kPanel; ++k) {
    if (kSteps % kPanel == 0 || k < kSteps % kPanel || first + k < kSteps) {
      const int other = panel.eliminate(k);
      if (thread() == 0) pivots[first + k] = other;
    }
  }
  panel.store();
}

// Leaves the factors in `a` as LAPACK's getrf does, with 0-based `pivots` in shared memory.
template <int kThreads, int kPanel, class T, int M, int N>
SHOAL_INLINE void lu_factor(Pivoted<T, M, N> a, int* pivots) {
  constexpr Sweep kLower = lu_sweeps(Transpose::kNone).sweep[0];
  SHOAL_NO_UNROLL
  for (int first = 0;; first += kPanel) {
    factor_panel<kThreads, kPanel>(a, first, pivots);
    sync();
    if (first + kPanel >= N) break;

    if (M >= N || first + kPanel <= M) {
      finish_panel_rows<kThreads, kLower, kPanel>(a, first, first + kPanel);
    } else if constexpr (M < N && M % kPanel != 0) {
      finish_panel_rows<kThreads, kLower, M % kPanel>(a, first, first + kPanel);
    }
    sync();
    if (first + kPanel >= M) break;
    update_rectangle<kThreads, kLower, kPanel>(a, first);
    sync();
  }
}

// The next two are for one whole wave, and give the result to its first lane.

template <class T, int M, int N>
SHOAL_INLINE int lu_status(Pivoted<T, M, N> lu) {
  constexpr int kSteps = M < N ? M : N;
  int from_end = 0;
  for (int k = wave::lane(); k < kSteps; k += wave::kWidth) {
    if (is_zero(*lu.at(k, k))) from_end = larger(from_end, kSteps - k);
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
