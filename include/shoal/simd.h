// For a kernel with `simd=True`, whose T may hold several items: choices that need no branch.
//
// A comparison of T gives a condition. Where the items agree, a branch on it costs nothing. Where
// they differ, the function runs again for those that took the other way. These avoid that.
#pragma once

#include "shoal/core/config.h"

namespace shoal::simd {

// `condition ? yes : no` for each item.
template <class Yes, class No>
SHOAL_INLINE constexpr auto select(bool condition, Yes yes, No no) {
  return condition ? yes : no;
}

// Whether it holds for any, or all, of the items that run together.
SHOAL_INLINE constexpr bool any(bool condition) { return condition; }
SHOAL_INLINE constexpr bool all(bool condition) { return condition; }

}  // namespace shoal::simd
