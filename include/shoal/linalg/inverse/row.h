// What one row does in an in-place Gauss-Jordan elimination, whoever holds the matrix.
//
// At each pivot a row is combined with the pivot row so that its entry in the pivot column
// vanishes. The multiplier is that entry over the pivot. Rows are normalised only at the end. The
// two rules below give the inverse and the adjugate.
#pragma once

#include "shoal/core/divisor.h"

namespace shoal {

// Where a row is, relative to the pivot row. Neither: it is above.
struct RowPosition {
  bool is_pivot_row;
  bool is_below;
};

template <class V>
class InverseRow {
 public:
  struct Combination {
    V take;
    SHOAL_INLINE V operator()(V own, V other) const { return subtract_product(own, take, other); }
  };

  static constexpr ZeroPivot kZeroPivot = ZeroPivot::kDivide;

  InverseRow() = default;
  SHOAL_INLINE explicit InverseRow(V pivot) : pivot_(pivot) {}

  SHOAL_INLINE Combination eliminate(RowPosition position, V /*entry*/, V pivot, V multiplier) {
    pivot_ = select(position.is_pivot_row, pivot, pivot_);
    return {position.is_pivot_row ? V(0) : multiplier};
  }

  // The function that turns this row's entries into the result's.
  template <class Mask>
  SHOAL_INLINE auto normaliser(Mask /*odd_permutation*/) const {
    return [by_pivot = Divisor<V>(pivot_)](V x) { return by_pivot.divide(x); };
  }

 private:
  V pivot_ = V(1);
};

// Rows above the pivot are cross-multiplied, not divided, so the result is a polynomial in the
// pivots and stays exact however many of them are zero.
template <class V>
class AdjugateRow {
 public:
  struct Combination {
    V keep;
    V take;
    SHOAL_INLINE V operator()(V own, V other) const {
      return subtract_product(keep * own, take, other);
    }
  };

  static constexpr ZeroPivot kZeroPivot = ZeroPivot::kKeep;

  SHOAL_INLINE Combination eliminate(RowPosition position, V entry, V pivot, V multiplier) {
    if (position.is_below) {
      weight_ = weight_.times(pivot);
      return {V(1), multiplier};
    }
    if (!position.is_pivot_row) {
      const auto exponent = exponent_of(max(largest_part(entry), largest_part(pivot)));
      const auto scale = power_of_two<V>(-exponent);
      weight_.exponent = weight_.exponent + exponent;
      return {pivot * scale, entry * scale};
    }
    return {V(1), V(0)};
  }

  template <class Mask>
  SHOAL_INLINE auto normaliser(Mask odd_permutation) const {
    const V factor = select(odd_permutation, -weight_.mantissa, weight_.mantissa);
    return [factor, exponent = weight_.exponent](V x) {
      return times_power_of_two(x * factor, exponent);
    };
  }

 private:
  // The pivots before this row's own, and the powers of two taken out of the row since.
  Scaled<V> weight_;
};

}  // namespace shoal
