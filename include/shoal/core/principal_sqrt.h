// The square root whose real part is not negative, at any scale.
#pragma once

#include "shoal/core/scaled.h"

namespace shoal {

template <class R>
SHOAL_INLINE R principal_sqrt(R x) {
  return sqrt(x);
}

// A negative real number gets the root above the axis, whatever the sign of its zero.
template <class R>
SHOAL_INLINE Complex<R> principal_sqrt(Complex<R> z) {
  const IndexOf<R> half = exponent_of(z) >> IndexOf<R>(1);
  z = z * power_of_two<R>(-half - half);
  const R larger = sqrt((sqrt(squared_modulus(z)) + abs(z.re)) * R(0.5F));
  const R lesser = z.im / select(larger == R(0), R(1), larger + larger);
  const Complex<R> of_negative{abs(lesser), select(z.im < R(0), -larger, larger)};
  return select(z.re < R(0), of_negative, Complex<R>{larger, lesser}) * power_of_two<R>(half);
}

}  // namespace shoal
