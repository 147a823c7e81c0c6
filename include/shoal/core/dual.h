// A value and its derivative along one direction. An algorithm that runs on these differentiates
// itself.
#pragma once

#include "shoal/core/complex.h"

namespace shoal {

template <class V>
struct Dual {
  V value;
  V tangent;

  Dual() = default;
  SHOAL_INLINE Dual(V at, V slope) : value(at), tangent(slope) {}
  SHOAL_INLINE explicit Dual(int constant) : value(constant), tangent(0) {}

  friend SHOAL_INLINE Dual operator*(Dual a, RealOf<V> x) { return {a.value * x, a.tangent * x}; }
};

template <class V>
struct Traits<Dual<V>> : Traits<V> {};

template <class V>
SHOAL_INLINE V& value_of(V& x) {
  return x;
}

template <class V>
SHOAL_INLINE V& value_of(Dual<V>& x) {
  return x.value;
}

template <class Mask, class V>
SHOAL_INLINE Dual<V> select(Mask mask, Dual<V> yes, Dual<V> no) {
  return {select(mask, yes.value, no.value), select(mask, yes.tangent, no.tangent)};
}

template <class V>
SHOAL_INLINE Dual<V> add_product(Dual<V> c, Dual<V> a, Dual<V> b) {
  return {add_product(c.value, a.value, b.value),
          add_product(add_product(c.tangent, a.value, b.tangent), a.tangent, b.value)};
}

template <class V>
SHOAL_INLINE Dual<V> add_scaled(Dual<V> c, Dual<V> a, RealOf<V> x) {
  return {add_scaled(c.value, a.value, x), add_scaled(c.tangent, a.tangent, x)};
}

}  // namespace shoal
