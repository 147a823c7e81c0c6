// What an elimination learns from its pivots: the determinant and LAPACK's status.
#pragma once

#include "shoal/core/scaled.h"

namespace shoal {

// log(x 2^exponent) for x >= 0. Written out because SIMD types have no logarithm.
template <class R>
SHOAL_INLINE R log_scaled(R x, IndexOf<R> exponent) {
  using S = ScalarOf<R>;
  constexpr S kSqrtHalf = static_cast<S>(0.70710678118654752440);
  constexpr int kTerms = sizeof(S) == 4 ? 5 : 11;

  // With m in [sqrt(1/2), sqrt(2)), log m = 2 atanh(s) and s^2 < 0.03.
  const auto parts = Scaled<R>::split(x);
  const auto is_low = parts.mantissa < R(kSqrtHalf);
  const R m = select(is_low, parts.mantissa + parts.mantissa, parts.mantissa);
  const R twos = Traits<R>::from_index(exponent + parts.exponent) - select(is_low, R(1), R(0));
  const R s = (m - R(1)) / (m + R(1));
  R series(0);
  SHOAL_UNROLL
  for (int term = kTerms - 1; term >= 0; --term) {
    series = fma(series, s * s, R(S(2) / static_cast<S>(2 * term + 1)));
  }
  const R log = fma(twos, R(static_cast<S>(Format<double>::kLogTwo)), s * series);
  return select(is_zero(x), -infinity<R>(), select(is_infinite(x), x, log));
}

template <class V>
struct SignAndLog {
  V sign;
  RealOf<V> log;
};

template <class R>
SHOAL_INLINE SignAndLog<R> sign_and_log(Scaled<R> x) {
  const R m = x.mantissa;
  const R sign = select(m > R(0), R(1), select(m < R(0), R(-1), abs(m)));
  return {sign, log_scaled(abs(m), x.exponent)};
}

template <class R>
SHOAL_INLINE SignAndLog<Complex<R>> sign_and_log(Scaled<Complex<R>> z) {
  const Complex<R> m = z.mantissa;
  const R modulus = sqrt(squared_modulus(m));
  const Complex<R> sign(m.re / modulus, m.im / modulus);
  return {select(is_zero(m), Complex<R>(0), sign), log_scaled(modulus, z.exponent)};
}

// The determinant so far, after one more pivot, which may have come from an exchange of rows.
template <class V, class Mask>
SHOAL_INLINE Scaled<V> extend_determinant(Scaled<V> determinant, V pivot, Mask exchanged) {
  determinant.mantissa = select(exchanged, -determinant.mantissa, determinant.mantissa);
  return determinant.times(pivot);
}

// LAPACK's status so far, after pivot k: 0, or the first zero pivot counted from 1.
template <class V>
SHOAL_INLINE IndexOf<V> extend_status(IndexOf<V> status, V pivot, int k) {
  using Index = IndexOf<V>;
  return select(status == Index(0), select(is_zero(pivot), Index(k + 1), Index(0)), status);
}

}  // namespace shoal
