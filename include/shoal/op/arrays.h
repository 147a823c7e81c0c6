// A user's kernel has each item as a scalar or a C array. These treat both alike.
#pragma once

#include "shoal/core/config.h"

namespace shoal::op {

template <class T>
struct Layers {
  using Entry = T;
  template <class Other>
  using With = Other;
  static constexpr int kCount = 0;
  static constexpr Int64 kEntries = 1;
};

template <class T, int N>
struct Layers<T[N]> {
  using Entry = typename Layers<T>::Entry;
  template <class Other>
  using With = typename Layers<T>::template With<Other>[N];
  static constexpr int kCount = Layers<T>::kCount + 1;
  static constexpr Int64 kEntries = N * Layers<T>::kEntries;
};

template <class A>
using EntryOf = typename Layers<A>::Entry;
// The same shape, with entries of another type.
template <class Entry, class A>
using WithEntry = typename Layers<A>::template With<Entry>;

// Calls `visit` with each entry of `first`, and those at the same place in the others.
template <class A>
SHOAL_INLINE void for_each_entry(auto visit, A& first, auto&&... others) {
  if constexpr (Layers<A>::kCount > 0) {
    constexpr int kCount = sizeof(A) / sizeof(first[0]);  // NOLINT(bugprone-sizeof-expression)
    for (int i = 0; i < kCount; ++i) op::for_each_entry(visit, first[i], others[i]...);
  } else {
    visit(first, others...);
  }
}

}  // namespace shoal::op
