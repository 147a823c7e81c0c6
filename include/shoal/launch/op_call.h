// What the handler passes to a user's kernel.
#pragma once

#include "shoal/batch.h"
#include "shoal/core/real.h"

namespace shoal::op {

// Which items of the batch have the same item of an array.
enum class Sharing : unsigned char { kNone, kAll, kSome };

template <class T, class Other>
concept Is = kIsSame<T, Other>;

template <class T>
using Pointer = T*;

// Laid out as cpp/runtime/program/parameters.cc writes it. `kRank` is 1 unless some items share an
// array.
template <int kArrays, int kRank, class Attributes>
struct Call {
  Int64 count;
  void* data[kArrays];
  Int64 extent[kRank];
  Int64 stride[kArrays][kRank];  // in items
  Attributes attributes;

  // Where it can, this gives constant strides, so that the compiler moves neighbours together.
  template <Sharing kSharing>
  SHOAL_INLINE Geometry geometry(int array) const {
    if constexpr (kSharing == Sharing::kSome) {
      return {count, stride[array][0], kRank - 1, &extent[1], &stride[array][1]};
    } else {
      return {count, kSharing == Sharing::kNone ? 1 : 0};
    }
  }
};

// On a CPU, calls `visit(part, first, count)` for each stretch of items that is within one row.
// `begin` and `end` count items, or if the batch of `size` is cut into parts, those.
template <int kParts, class Visit>
SHOAL_INLINE void for_each_row(Int64 size, Int64 row_length, Int64 begin, Int64 end, Visit visit) {
  const auto visit_items = [&](Int64 part, Int64 first, Int64 last) {
    if (first == last) return;
    for (Int64 row_end = (first / row_length + 1) * row_length; first < last;) {
      const Int64 next = row_end < last ? row_end : last;
      visit(part, first, next - first);
      first = next;
      row_end += row_length;
    }
  };
  if constexpr (kParts == 0) {
    visit_items(0, begin, end);
  } else {
    for (Int64 part = begin; part < end; ++part)
      visit_items(part, size * part / kParts, size * (part + 1) / kParts);
  }
}

}  // namespace shoal::op
