// One right-hand side or solution, wherever it is. Each reads or writes a run of entries.
#pragma once

#include "shoal/scope/block/matrix.h"

namespace shoal::block {

// A column or a row of an array. Entry i is at `order[i]`, if there is an order.
template <class T, int N, Layout kLayout, bool kHasOrder>
struct ArrayVector {
  static_assert(kLayout == Layout::kColumns || !kHasOrder);

  T* array;
  Int64 count;  // of the array's vectors
  Int64 index;
  const int* order;

  SHOAL_INLINE bool exists() const { return index < count; }

  template <class Value, int kRun>
  SHOAL_INLINE void read(int first, Value (&values)[kRun]) const {
    if constexpr (kLayout == Layout::kRows) {
      read_run<N>(&(*this)[first], values);
    } else {
      SHOAL_UNROLL
      for (int r = 0; r < kRun; ++r) values[r] = (*this)[first + r];
    }
  }

  template <class Value, int kRun>
  SHOAL_INLINE void write(int first, const Value (&values)[kRun]) const {
    if constexpr (kLayout == Layout::kRows) {
      write_run<N>(&(*this)[first], values);
    } else {
      SHOAL_UNROLL
      for (int r = 0; r < kRun; ++r) (*this)[first + r] = values[r];
    }
  }

  SHOAL_INLINE T& operator[](int i) const {
    if constexpr (kLayout == Layout::kRows) return array[index * N + i];
    return array[(kHasOrder ? order[i] : i) * count + index];
  }
};

// A column of the identity, with its rows in `order`.
struct UnitVector {
  int index;
  const int* order;

  template <class T, int kRun>
  SHOAL_INLINE void read(int first, T (&values)[kRun]) const {
    SHOAL_UNROLL
    for (int r = 0; r < kRun; ++r) values[r] = select(order[first + r] == index, T(1), T(0));
  }
};

}  // namespace shoal::block
