// Gaussian elimination with partial pivoting, a panel of columns at a time.
#pragma once

#include "blocked/transfer.h"
#include "blocked/triangular.h"
#include "shoal/core/determinant.h"

namespace shoal::cpu::SHOAL_ISA::blocked {

template <class T>
constexpr int kPanelWidth = kFullWidth<T> > 8 ? kFullWidth<T> : 8;

// A panel, transposed so that the pivot search and the division run along vectors.
template <class T>
class Panel {
  using Real = RealOf<Vector<T>>;
  static constexpr int kW = kFullWidth<T>;

 public:
  Panel(Rows<T> turned, int rows, int columns) : turned_(turned), rows_(rows), columns_(columns) {}

  // The row, from k down, with the first largest entry in column k.
  int find_pivot(int k) const {
    Real best_size(-1);
    Real best(k);
    for (int i = k / kW * kW; i < rows_; i += kW) {
      const Real row = count_from<T>(i);
      const Real size = select(row < Real(k), Real(-1), pivot_size(turned_.load(k, i)));
      best = select(size > best_size, row, best);
      best_size = larger(best_size, size);
    }
    const Real largest = reduce(best_size, larger<Real>);
    const Real first = reduce(select(best_size == largest, best, Real(rows_)), smaller<Real>);
    // The padding wins only against NaN.
    return first[0] < rows_ ? static_cast<int>(first[0]) : k;
  }

  // Brings row `other` to k, clears column k below it, and stores the multipliers there.
  void eliminate(int k, int other) const {
    const auto by_pivot = pivot_divisor<ZeroPivot::kKeep>(spread(turned_(k, other)));
    for (int j = 0; j < columns_; ++j) {
      const Entry<T> displaced = turned_(j, k);
      turned_.store(j, k, turned_(j, other));
      turned_.store(j, other, displaced);
    }
    for (int i = (k + 1) / kW * kW; i < rows_; i += kW) {
      const auto is_below = count_from<T>(i) > Real(k);
      const Vector<T> lead = turned_.load(k, i);
      const Vector<T> multiplier = by_pivot.divide(lead);
      turned_.store(k, i, select(is_below, multiplier, lead));
      for (int j = k + 1; j < columns_; ++j) {
        const Vector<T> entry = turned_.load(j, i);
        const Vector<T> reduced = subtract_product(entry, multiplier, spread(turned_(j, k)));
        turned_.store(j, i, select(is_below, reduced, entry));
      }
    }
  }

 private:
  Rows<T> turned_;
  int rows_;
  int columns_;
};

// Overwrites `a` with its factors as LAPACK's getrf does, with 0-based pivots. `spare` has room for
// a transposed panel.
template <class T>
[[gnu::flatten, gnu::noinline]] void lu_factor(Rows<T> a, int rows, int columns, int* pivots,
                                               Rows<T> spare) {
  constexpr int kWidth = kPanelWidth<T>;
  for (int first = 0; first < rows && first < columns; first += kWidth) {
    const Rows<T> corner = a.from(first, first);
    const int height = rows - first;
    const int width = smaller(kWidth, columns - first);
    const int steps = smaller(width, height);
    const int right = columns - first - width;

    transpose(corner, height, width, spare);
    const Panel<T> panel(spare, height, width);
    for (int k = 0; k < steps; ++k) {
      const int other = panel.find_pivot(k);
      panel.eliminate(k, other);
      exchange_rows(a, first + k, first + other, columns);
      pivots[first + k] = first + other;
    }
    transpose(spare, width, height, corner);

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
