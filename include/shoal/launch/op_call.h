// What the handler passes to a user's kernel.
#pragma once

#include "shoal/batch.h"
#include "shoal/core/real.h"

namespace shoal::op {

// Which items of the batch have the same item of an array.
enum class Sharing : unsigned char { kNone, kAll, kSome };

template <class T, class Other>
concept Is = kIsSame<T, Other>;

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
  template <class Item, Sharing kSharing>
  SHOAL_INLINE Batch<Item> batch(int array) const {
    auto* first = static_cast<Item*>(data[array]);
    if constexpr (kSharing == Sharing::kSome) {
      return {first, {count, stride[array][0], kRank - 1, &extent[1], &stride[array][1]}};
    } else {
      return {first, {count, kSharing == Sharing::kNone ? 1 : 0}};
    }
  }
};

}  // namespace shoal::op
