// The items of one array in a call of a user's operation.
#pragma once

#include "shoal/core/config.h"

namespace shoal {

namespace op {

// Where an array keeps the items of a batch. Strides count items, and are 0 where they are shared.
struct Geometry {
  Int64 size;
  Int64 outer_stride;
  int inner_rank = 0;
  const Int64* inner_extent = nullptr;
  const Int64* inner_stride = nullptr;

  SHOAL_INLINE Int64 offset(Int64 item) const {
    Int64 inner = 0;
    SHOAL_UNROLL
    for (int axis = inner_rank - 1; axis >= 0; --axis) {
      inner += item % inner_extent[axis] * inner_stride[axis];
      item /= inner_extent[axis];
    }
    return inner + item * outer_stride;
  }
};

}  // namespace op

// `Item` is a scalar or a C array, and const for an operand.
template <class Item>
class Batch {
 public:
  SHOAL_INLINE Batch(Item* first, op::Geometry geometry) : first_(first), geometry_(geometry) {}

  // The same for every array of a call.
  SHOAL_INLINE Int64 size() const { return geometry_.size; }

  // Items that share an operand get the same memory.
  SHOAL_INLINE Item& operator[](Int64 item) const { return first_[geometry_.offset(item)]; }

 private:
  Item* first_;
  op::Geometry geometry_;
};

}  // namespace shoal
