// Values with a separate exponent, so that a long product overflows only if its result does.
#pragma once

#include "shoal/core/complex.h"

namespace shoal {

// The largest e for which 2^e and 2^-e are both normal numbers.
template <class V>
constexpr int kExponentLimit = Format<ScalarOf<V>>::kBias - 1;

// 2^exponent, for |exponent| <= kExponentLimit.
template <class V>
SHOAL_INLINE RealOf<V> power_of_two(IndexOf<V> exponent) {
  return Traits<V>::from_exponent_field(exponent + IndexOf<V>(Format<ScalarOf<V>>::kBias));
}

// Squares of larger numbers keep all their digits.
template <class R>
SHOAL_INLINE R tiny() {
  return power_of_two<R>(
      IndexOf<R>(-(kExponentLimit<R> - Format<ScalarOf<R>>::kFractionBits - 7) / 2));
}

template <class V>
SHOAL_INLINE IndexOf<V> exponent_from_field(IndexOf<V> field) {
  const IndexOf<V> limit(kExponentLimit<V>);
  return min(field - limit, limit);
}

// The e that brings x 2^-e into [1/2, 1), or as near as kExponentLimit allows.
template <class V>
SHOAL_INLINE IndexOf<V> exponent_of(V x) {
  return exponent_from_field<V>(Traits<V>::exponent_field(largest_part(x)));
}

// x 2^exponent for any exponent. Three steps span the format, subnormal numbers included.
template <class V>
SHOAL_INLINE V times_power_of_two(V x, IndexOf<V> exponent) {
  const IndexOf<V> limit(kExponentLimit<V>);
  SHOAL_UNROLL
  for (int i = 0; i < 3; ++i) {
    const IndexOf<V> step = max(min(exponent, limit), -limit);
    x = x * power_of_two<V>(step);
    exponent = exponent - step;
  }
  return x;
}

// mantissa 2^exponent.
template <class V>
struct Scaled {
  V mantissa = V(1);
  IndexOf<V> exponent = IndexOf<V>(0);

  static SHOAL_INLINE Scaled split(V x) {
    const IndexOf<V> exponent = exponent_of(x);
    return {x * power_of_two<V>(-exponent), exponent};
  }

  SHOAL_INLINE Scaled times(V x) const { return times(split(x)); }

  SHOAL_INLINE Scaled times(Scaled factor) const {
    const Scaled product = split(mantissa * factor.mantissa);
    return {product.mantissa, exponent + factor.exponent + product.exponent};
  }

  SHOAL_INLINE V value() const { return times_power_of_two(mantissa, exponent); }
};

}  // namespace shoal
