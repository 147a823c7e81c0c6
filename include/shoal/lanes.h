// Loops that the lanes of one item share, for a kernel with `lanes=`.
//
// On a GPU every lane runs the whole function, and must reach each of these calls. Each call sees
// what any lane wrote to a result or to scratch memory before it. A CPU runs the function once,
// and vectorises the loops. The calls do not nest.
#pragma once

#include "shoal/core/real.h"

#ifdef SHOAL_ITEM_LANES
#include "shoal/op/many_lanes.h"
#else
#include "shoal/op/one_lane.h"
#endif

namespace shoal {

namespace op::lanes {

template <class V>
SHOAL_INLINE V extreme(bool is_highest) {
  if constexpr (requires(V x) { x << 1; }) {
    constexpr V kLowest = V(-1) < V(0) ? V(-1) << (8 * sizeof(V) - 1) : V(0);
    return is_highest ? ~kLowest : kLowest;
  } else {
    return V(is_highest ? infinity<float>() : -infinity<float>());
  }
}

// As in JAX, a NaN wins.
template <bool kIsLarger, class V>
SHOAL_INLINE V choose(V a, V b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kIsSame<V, float>) {
    if constexpr (kIsLarger) asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    if constexpr (!kIsLarger) asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
  return (kIsLarger ? a > b : a < b) || a != a ? a : b;  // NOLINT(misc-redundant-expression)
}

}  // namespace op::lanes

namespace lanes {

// Calls `visit(i)` for each i below `count`, in any order.
template <class Visit>
SHOAL_INLINE void for_each(int count, Visit visit) {
  op::lanes::sync();
  op::lanes::visit_own(count, visit);
  op::lanes::sync();
}

// Calls `action()` on one lane.
template <class Action>
SHOAL_INLINE void once(Action action) {
  lanes::for_each(1, [&](int) { action(); });
}

// The next three combine `term(i)` for each i below `count`. Every lane gets the result.
// 16-bit terms are combined as `float`.

template <class Term>
SHOAL_INLINE auto sum(int count, Term term) {
  using V = decltype(term(0) + term(0));
  return op::lanes::reduce(count, V(0), term, [](V a, V b) { return a + b; });
}

template <class Term>
SHOAL_INLINE auto max(int count, Term term) {
  using V = decltype(term(0) + term(0));
  return op::lanes::reduce(count, op::lanes::extreme<V>(false), term,
                           [](V a, V b) { return op::lanes::choose<true>(a, b); });
}

template <class Term>
SHOAL_INLINE auto min(int count, Term term) {
  using V = decltype(term(0) + term(0));
  return op::lanes::reduce(count, op::lanes::extreme<V>(true), term,
                           [](V a, V b) { return op::lanes::choose<false>(a, b); });
}

}  // namespace lanes

}  // namespace shoal
