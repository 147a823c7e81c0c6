// What shoal/lanes.h needs, where one thread has the whole item.
#pragma once

#include "shoal/core/config.h"

namespace shoal::op::lanes {

SHOAL_INLINE void sync() {}

// GCC would unroll a short loop first, and then fail to vectorise it.
SHOAL_INLINE void visit_own(int count, auto visit) {
#ifndef SHOAL_ON_GPU
#pragma GCC unroll 1
#endif
  for (int i = 0; i < count; ++i) visit(i);
}

template <int kCount, class V>
SHOAL_INLINE V combine_halves(const V (&values)[kCount], auto combine) {
  if constexpr (kCount == 1) {
    return values[0];
  } else {
    V half[kCount / 2];
    lanes::visit_own(kCount / 2,
                     [&](int k) { half[k] = combine(values[k], values[k + kCount / 2]); });
    return lanes::combine_halves(half, combine);
  }
}

// A compiler may not reorder a sum, so each lane of a vector gets one of its own.
template <int kPartials, class V>
SHOAL_INLINE V reduce_by(int count, V identity, auto term, auto combine) {
  V partial[kPartials];
  lanes::visit_own(kPartials, [&](int k) { partial[k] = identity; });
  const auto take = [&](int first, int length) {
    lanes::visit_own(length, [&](int k) { partial[k] = combine(partial[k], term(first + k)); });
  };
  int first = 0;
  for (; first + kPartials <= count; first += kPartials) take(first, kPartials);
  take(first, count - first);
  return lanes::combine_halves(partial, combine);
}

template <class V>
SHOAL_INLINE V reduce(int count, V identity, auto term, auto combine) {
#ifdef SHOAL_ON_GPU
  return lanes::reduce_by<1>(count, identity, term, combine);
#else
  // In a long loop, several vectors hide each other's latency.
  return count < 256 ? lanes::reduce_by<16>(count, identity, term, combine)
                     : lanes::reduce_by<64>(count, identity, term, combine);
#endif
}

}  // namespace shoal::op::lanes
