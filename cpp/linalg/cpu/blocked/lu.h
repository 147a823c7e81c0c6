// getrf: Gaussian elimination with partial pivoting, a panel of columns at a time.
#pragma once

#include "linalg/cpu/blocked/transfer.h"
#include "linalg/cpu/blocked/triangular.h"
#include "shoal/linalg/lu/determinant.h"

namespace shoal::cpu::SHOAL_ISA::blocked {

template <class T>
constexpr int kPanelWidth = kFullWidth<T> > 8 ? kFullWidth<T> : 8;

// A panel, transposed so that the pivot search and the division run along vectors. Its rows do not
// move, since a vector would have to wait for each entry that was stored alone.
template <class T>
class Panel {
  using Real = RealOf<Vector<T>>;
  static constexpr int kW = kFullWidth<T>;

 public:
  static constexpr int kMostRows = 256;

  Panel(Rows<T> transposed, int rows, int columns)
      : transposed_(transposed), rows_(rows), columns_(columns) {
    for (int i = 0; i < rows; i += kW) {
      const Real row = count_from<T>(i);
      keys_[i / kW] = select(row < Real(rows), row * Real(kMostRows + 1), Real(-1));
    }
  }

  // Clears column k below its pivot, and stores the multipliers there. Returns the position that
  // the pivot came from.
  int eliminate(int k) {
    const Real chosen = find_pivot(k);
    const int position = static_cast<int>(chosen[0]) / kMostRows;
    const int pivot_row = static_cast<int>(chosen[0]) % kMostRows;
    const Real first_below((k + 1) * kMostRows);
    const Real distance((position - k) * kMostRows);
    const auto by_pivot = pivot_divisor<ZeroPivot::kKeep>(spread(transposed_(k, pivot_row)));
    for (int i = 0; i < rows_; i += kW) {
      Real& key = keys_[i / kW];
      const Real displaced = select(key < Real(k * kMostRows), key, key + distance);
      key = select(key == chosen, key - distance, select(key < first_below, displaced, key));
      const auto is_finished = key < first_below;

      const Vector<T> in_column = transposed_.load(k, i);
      const Vector<T> multiplier = by_pivot.divide(in_column);
      transposed_.store(k, i, select(is_finished, in_column, multiplier));
      for (int j = k + 1; j < columns_; ++j) {
        const Vector<T> entry = transposed_.load(j, i);
        const Vector<T> reduced =
            subtract_product(entry, multiplier, spread(transposed_(j, pivot_row)));
        transposed_.store(j, i, select(is_finished, entry, reduced));
      }
    }
    return position;
  }

 private:
  // The key of the first largest entry in column k, from position k down. NaN counts as zero.
  Real find_pivot(int k) const {
    const auto size = [&](int i) {
      return select(keys_[i / kW] < Real(k * kMostRows), Real(-1),
                    max(Real(0), pivot_size(transposed_.load(k, i))));
    };
    Real largest(0);
    for (int i = 0; i < rows_; i += kW) largest = max(largest, size(i));
    largest = reduce(largest, max<Real, Real>);
    Real first(kMostRows * kMostRows);
    for (int i = 0; i < rows_; i += kW)
      first = select(size(i) == largest, min(first, keys_[i / kW]), first);
    return reduce(first, min<Real, Real>);
  }

  Rows<T> transposed_;
  int rows_;
  int columns_;
  // For each row, its position times kMostRows, plus its number. The padding has -1.
  Real keys_[kMostRows / kW];
};

// Overwrites `a` with its factors as LAPACK's getrf does, with 0-based pivots. `spare` can hold
// a transposed panel.
template <class T>
[[gnu::flatten, gnu::noinline]] void lu_factor(Rows<T> a, int rows, int columns, int* pivots,
                                               Rows<T> spare, Lookahead<T> lookahead) {
  constexpr int kWidth = kPanelWidth<T>;
  for (int first = 0; first < rows && first < columns; first += kWidth) {
    const Rows<T> corner = a.from(first, first);
    const int height = rows - first;
    const int width = min(kWidth, columns - first);
    const int steps = min(width, height);
    const int right = columns - first - width;

    transpose(corner, height, width, spare);
    Panel<T> panel(spare, height, width);
    for (int k = 0; k < steps; ++k) {
      pivots[first + k] = first + panel.eliminate(k);
      lookahead.fetch_row(first + k);
    }
    transpose(spare, width, height, corner);
    for (int k = first; k < first + steps; ++k) exchange_rows(a, k, pivots[k], columns);

    const Rows<T> upper = corner.from(0, width);
    substitute_forward(corner.entries(), Diagonal::kUnit, upper, steps, right);
    subtract_matrix_product<false>(upper.from(steps, 0), corner.entries().from(steps, 0), upper,
                                   height - steps, right, steps);
  }
}

// LAPACK's status, from factors with `count` pivots.
template <class T>
int lu_status(Rows<T> lu, int count) {
  for (int k = 0; k < count; ++k) {
    if (is_zero(lu(k, k))) return k + 1;
  }
  return 0;
}

template <class T>
Scaled<Entry<T>> determinant(Rows<T> lu, const int* pivots, int n) {
  Scaled<Entry<T>> product;
  for (int k = 0; k < n; ++k) product = extend_determinant(product, lu(k, k), pivots[k] != k);
  return product;
}

}  // namespace shoal::cpu::SHOAL_ISA::blocked
