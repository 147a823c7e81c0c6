// potrf by a block: A = L L^H. It works on the transpose, whose rows are L's columns.
#pragma once

#include "shoal/linalg/blocked/right_looking.h"
#include "shoal/linalg/cholesky/pivot.h"

namespace shoal::block {

constexpr Trsm kUpperAdjoint{Triangle::kUpper, Diagonal::kStored, Transpose::kConjugate};

// What the first wave tells the others about a panel.
template <class T, int kPanel>
struct PanelPivots {
  alignas(kChunkBytes) RealOf<T> reciprocals[kPanel];
  int status;
};

// Takes the panel's finished row k out of a lane's column, from row k + 2 on.
template <class Matrix, class T, int kPanel>
SHOAL_INLINE void subtract_stored_row(Matrix a, int first, int k, T (&x)[kPanel]) {
  constexpr int kWidth = kTileColumns<T>;
  constexpr int kEnd = padded(Matrix::kColumns);
  SHOAL_UNROLL
  for (int c = 0; c < kPanel; c += kWidth) {
    if (c + kWidth <= k + 2 || (kEnd % kPanel != 0 && first + c >= kEnd)) continue;
    T row[kWidth];
    load_vector<kWidth>(a.at(first, first + c, k), row);
    SHOAL_UNROLL
    for (int r = c; r < c + kWidth; ++r)
      if (r > k + 1) x[r] = subtract_product(x[r], conj(row[r - c]), x[k]);
  }
}

// One wave finishes the panel's rows in as many columns as it has lanes.
template <class Matrix, class T, int kPanel>
SHOAL_INLINE void factor_panel_corner(Matrix a, int first, int& status,
                                      PanelPivots<T, kPanel>& pivots) {
  constexpr int N = Matrix::kColumns;
  using Lanes = group::Group<wave::kWidth>;
  const int j = first + wave::lane();
  const auto is_stored = [&](int r) { return wave::lane() >= (r & -kTileRows) && j < padded(N); };
  T x[kPanel] = {};
  SHOAL_UNROLL
  for (int top = 0; top < kPanel; top += kTileRows) {
    if (!is_stored(top)) continue;
    SHOAL_UNROLL
    for (int r = top; r < top + kTileRows; ++r) x[r] = *a.at(first, j, r);
  }
  // Only the reciprocal is needed at once. Each lane works out the rest for its own pivot later.
  using Pivot = CholeskyPivot<RealOf<T>, true>;
  RealOf<T> own_diagonal(1);
  SHOAL_UNROLL
  for (int k = 0; k < kPanel; ++k) {
    if (N % kPanel != 0 && k >= N % kPanel && first + k >= N) continue;
    const RealOf<T> diagonal = Lanes::broadcast(real_part(x[k]), k);
    x[k] = x[k] * Pivot(diagonal).reciprocal;
    own_diagonal = select(wave::lane() == k, diagonal, own_diagonal);
    if (is_stored(k)) *a.at(first, j, k) = x[k];
    if (k + 1 == kPanel) continue;
    // The next pivot waits for this row. The others can wait for a wide read, which costs less.
    x[k + 1] = subtract_product(x[k + 1], conj(Lanes::broadcast(x[k], k + 1)), x[k]);
    wave::sync();
    subtract_stored_row(a, first, k, x);
  }
  int own_status = 0;
  const Pivot own(own_diagonal, j, own_status);
  const int from_end = Lanes::max(own_status == 0 ? 0 : N + 1 - own_status);
  if (status == 0 && from_end > 0) status = N + 1 - from_end;
  wave::sync();
  if (wave::lane() < kPanel && j < N) {
    *a.at(j, j) = T(own.root);
    pivots.reciprocals[wave::lane()] = own.reciprocal;
  }
  if (wave::lane() == 0) pivots.status = status;
}

// The same steps in the columns beyond the corner, with a thread for each.
template <int kThreads, class Matrix, class T, int kPanel>
SHOAL_INLINE void finish_beyond_corner(Matrix a, int first, const PanelPivots<T, kPanel>& pivots) {
  const int begin = first + wave::kWidth;
  for_each_index<kThreads>(a.end_column() - begin, [&](int offset) {
    T x[kPanel];
    SHOAL_UNROLL
    for (int r = 0; r < kPanel; ++r) x[r] = *a.at(first, begin + offset, r);
    for_each_entry<kUpperAdjoint, kPanel, kPanel>(a, first, first, [&](int r, int c, T entry) {
      if (c == r) x[r] = x[r] * pivots.reciprocals[r];
      if (c < r) x[r] = subtract_product(x[r], entry, x[c]);
    });
    SHOAL_UNROLL
    for (int r = 0; r < kPanel; ++r) *a.at(first, begin + offset, r) = x[r];
  });
}

// Takes the panel at `first` out of the rest. With spare waves, the first wave updates only the
// next corner, so that it can go on to that without waiting for the others.
template <int kThreads, int kPanel, class Matrix>
SHOAL_INLINE void update_triangle(Matrix a, int first) {
  using T = typename Matrix::T;
  constexpr int N = Matrix::kColumns;
  const int corner = first + kPanel;
  const auto update = [&](int i, int j) {
    update_tile<kUpperAdjoint, kPanel>(a, a, a, first, i, j);
  };
  if constexpr (!kHasSpareWaves<kThreads>) {
    for_each_upper_tile<kThreads>(a, corner, update);
    sync();
  } else if (is_first_wave<kThreads>()) {
    constexpr int kAcross = wave::kWidth / kTileColumns<T>;
    for_each_index<wave::kWidth>(kPanel / kTileRows * kAcross, [&](int tile) {
      const int i = corner + tile / kAcross * kTileRows;
      const int j = corner + tile % kAcross * kTileColumns<T>;
      if (i <= j && j < padded(N)) update(i, j);
    });
    wave::sync();
  } else {
    for_each_upper_tile<kThreads, wave::kWidth>(a, corner, [&](int i, int j) {
      if (i >= corner + kPanel || j >= corner + wave::kWidth) update(i, j);
    });
  }
}

// Overwrites `a` with L^T, and returns the status. If `a` is a block column, those before it must
// have been taken out of it, and `status` is then theirs.
template <int kThreads, class Matrix, class T, int kPanel>
SHOAL_INLINE int cholesky(Matrix a, PanelPivots<T, kPanel>& pivots, int status = 0) {
  SHOAL_NO_UNROLL
  for (int first = a.first_row();; first += kPanel) {
    if (is_first_wave<kThreads>()) factor_panel_corner(a, first, status, pivots);
    sync();
    if (first + kPanel >= Matrix::kColumns) return pivots.status;
    finish_beyond_corner<kThreads>(a, first, pivots);
    sync();
    if (first + kPanel >= a.end_row()) return pivots.status;
    update_triangle<kThreads, kPanel>(a, first);
  }
}

}  // namespace shoal::block
