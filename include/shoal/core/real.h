// The vocabulary that algorithms use on real values, defined here for `float` and `double`.
//
// A SIMD type that defines the same functions runs the same algorithms, one matrix per lane. So
// algorithms never branch on a value: a comparison gives a mask, and `select` consumes it.
#pragma once

#include "shoal/core/config.h"

namespace shoal {

template <class Scalar>
struct Format;

template <>
struct Format<float> {
  using Bits = int;
  static constexpr int kFractionBits = 23;
  static constexpr int kBias = 127;
  static constexpr float kLargest = 0x1.fffffep127F;
};

template <>
struct Format<double> {
  using Bits = Int64;
  static constexpr int kFractionBits = 52;
  static constexpr int kBias = 1023;
  static constexpr double kLargest = 0x1.fffffffffffffp1023;
  static constexpr double kLogTwo = 0.69314718055994530942;
};

// How a value type relates to its real part, to one lane of that, and to per-lane integers.
template <class V>
struct Traits;

template <class S>
struct ScalarTraits {
  using Real = S;
  using Scalar = S;
  using Index = int;
  using Bits = typename Format<S>::Bits;

  static SHOAL_INLINE int exponent_field(S x) {
    const auto shifted = static_cast<int>(bit_cast<Bits>(x) >> Format<S>::kFractionBits);
    return shifted & (2 * Format<S>::kBias + 1);
  }
  static SHOAL_INLINE S from_exponent_field(int field) {
    return bit_cast<S>(static_cast<Bits>(field) << Format<S>::kFractionBits);
  }
  static SHOAL_INLINE S from_index(int index) { return static_cast<S>(index); }
};

template <>
struct Traits<float> : ScalarTraits<float> {};
template <>
struct Traits<double> : ScalarTraits<double> {};

template <class V>
using RealOf = typename Traits<V>::Real;
template <class V>
using ScalarOf = typename Traits<V>::Scalar;
template <class V>
using IndexOf = typename Traits<V>::Index;

SHOAL_INLINE int select(bool mask, int yes, int no) { return mask ? yes : no; }
SHOAL_INLINE float select(bool mask, float yes, float no) { return mask ? yes : no; }
SHOAL_INLINE double select(bool mask, double yes, double no) { return mask ? yes : no; }

template <class A, class B>
constexpr bool kIsSame = false;
template <class A>
constexpr bool kIsSame<A, A> = true;

// The next three deduce each argument apart, which ranks them last among overloads. So a user's
// kernel that says `using namespace shoal` still gets its own, the standard library's or a GPU's.

template <class V, class Other>
  requires kIsSame<V, Other>
SHOAL_INLINE V max(V a, Other b) {
  return select(a < b, b, a);
}

template <class V, class Other>
  requires kIsSame<V, Other>
SHOAL_INLINE V min(V a, Other b) {
  return select(b < a, b, a);
}

template <class S, class B, class C>
  requires(kIsSame<S, B> && kIsSame<S, C> && (kIsSame<S, float> || kIsSame<S, double>))
SHOAL_INLINE S fma(S a, B b, C c) {
#ifdef SHOAL_ON_GPU
  if constexpr (kIsSame<S, float>) {
    return ::fmaf(a, b, c);
  } else {
    return ::fma(a, b, c);
  }
#else
  if constexpr (kIsSame<S, float>) {
    return __builtin_fmaf(a, b, c);
  } else {
    return __builtin_fma(a, b, c);
  }
#endif
}

#ifdef SHOAL_ON_GPU
SHOAL_INLINE float abs(float x) { return ::fabsf(x); }
SHOAL_INLINE double abs(double x) { return ::fabs(x); }
SHOAL_INLINE float sqrt(float x) { return ::sqrtf(x); }
SHOAL_INLINE double sqrt(double x) { return ::sqrt(x); }
SHOAL_INLINE float copy_sign(float x, float sign) { return ::copysignf(x, sign); }
SHOAL_INLINE double copy_sign(double x, double sign) { return ::copysign(x, sign); }

// To two units in the last place, for any x.
SHOAL_INLINE float estimate_reciprocal_sqrt(float x) { return ::rsqrtf(x); }
SHOAL_INLINE double estimate_reciprocal_sqrt(double x) { return ::rsqrt(x); }

// For a normal x. The hardware's estimate is good to two units in the last place, and one Newton
// step to one.
SHOAL_INLINE float reciprocal_sqrt(float x) {
#ifdef __CUDACC__
  // rsqrtf would first test for a subnormal, and a chain of rotations would wait for that.
  float estimate;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(x));
#else
  const float estimate = ::rsqrtf(x);
#endif
  return fma(fma(-x * estimate, estimate, 1.0F), 0.5F * estimate, estimate);
}

// The estimate has about 20 bits, and a step of the third order triples them.
SHOAL_INLINE double reciprocal_sqrt(double x) {
#ifdef __CUDACC__
  double estimate;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(estimate) : "d"(x));
  const double error = fma(-x * estimate, estimate, 1.0);
  return fma(fma(error, 0.375, 0.5), error * estimate, estimate);
#else
  return ::rsqrt(x);
#endif
}
#else
SHOAL_INLINE float abs(float x) { return __builtin_fabsf(x); }
SHOAL_INLINE double abs(double x) { return __builtin_fabs(x); }
SHOAL_INLINE float sqrt(float x) { return __builtin_sqrtf(x); }
SHOAL_INLINE double sqrt(double x) { return __builtin_sqrt(x); }
SHOAL_INLINE float copy_sign(float x, float sign) { return __builtin_copysignf(x, sign); }
SHOAL_INLINE double copy_sign(double x, double sign) { return __builtin_copysign(x, sign); }

template <class R>
SHOAL_INLINE R reciprocal_sqrt(R x) {
  return R(1) / sqrt(x);
}

template <class R>
SHOAL_INLINE R estimate_reciprocal_sqrt(R x) {
  return reciprocal_sqrt(x);
}
#endif

// Among the lanes of a SIMD index, whose type overloads these.
SHOAL_INLINE int lowest(int index) { return index; }
SHOAL_INLINE int highest(int index) { return index; }

template <class R>
SHOAL_INLINE R infinity() {
  return Traits<R>::from_exponent_field(IndexOf<R>(2 * Format<ScalarOf<R>>::kBias + 1));
}

template <class V>
SHOAL_INLINE V not_a_number() {
  return V(0) * infinity<RealOf<V>>();
}

template <class R>
SHOAL_INLINE auto is_infinite(R x) {
  return abs(x) > R(Format<ScalarOf<R>>::kLargest);
}

// The rest has an overload for complex values in complex.h.

// c - a b, the step of every elimination.
template <class R>
SHOAL_INLINE R subtract_product(R c, R a, R b) {
  return fma(-a, b, c);
}

template <class R>
SHOAL_INLINE R add_product(R c, R a, R b) {
  return fma(a, b, c);
}

// c + a x, where x is always real.
template <class R>
SHOAL_INLINE R add_scaled(R c, R a, R x) {
  return fma(a, x, c);
}

// The size by which LAPACK compares candidate pivots.
template <class R>
SHOAL_INLINE R pivot_size(R x) {
  return abs(x);
}

template <class R>
SHOAL_INLINE R largest_part(R x) {
  return abs(x);
}

template <class R>
SHOAL_INLINE auto is_zero(R x) {
  return x == R(0);
}

template <class R>
SHOAL_INLINE R conj(R x) {
  return x;
}

template <class R>
SHOAL_INLINE R real_part(R x) {
  return x;
}

template <class R>
SHOAL_INLINE R imaginary_part(R /*x*/) {
  return R(0);
}

// It is largest for an infinity or NaN, and 0 for zero or a subnormal number.
template <class R>
SHOAL_INLINE IndexOf<R> largest_exponent_field(R x) {
  return Traits<R>::exponent_field(x);
}

// The next three are for values of about 1, since a complex one is squared.

template <class R>
SHOAL_INLINE R squared_modulus(R x) {
  return x * x;
}

template <class R>
SHOAL_INLINE R unscaled_reciprocal(R x) {
  return R(1) / x;
}

template <class R>
SHOAL_INLINE R unscaled_phase(R x) {
  return copy_sign(R(1), x);
}

}  // namespace shoal
