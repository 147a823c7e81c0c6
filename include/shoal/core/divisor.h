// Division of many values by one pivot.
//
// Multiplying by a reciprocal would be simpler, but 1/x overflows for a tiny x, and x (1/x) is not
// always 1, which would leave a matrix with two equal rows a nonzero determinant.
#pragma once

#include "shoal/core/scaled.h"

namespace shoal {

// SIMD types have a divide instruction that is fast enough.
template <class R>
class Divisor {
 public:
  Divisor() = default;
  SHOAL_INLINE explicit Divisor(R divisor) : divisor_(divisor) {}
  SHOAL_INLINE R divide(R x) const { return x / divisor_; }

 private:
  R divisor_;
};

// A GPU divides in software, with a slow path that a zero numerator takes. This shares the
// reciprocal between numerators, and corrects each quotient with its exact remainder.
template <class S>
class RefiningDivisor {
 public:
  RefiningDivisor() = default;

  SHOAL_INLINE explicit RefiningDivisor(S divisor)
      : scale_(power_of_two<S>(-exponent_of(divisor))),
        // The remainder of x / inf must be x, not NaN.
        scaled_(select(is_infinite(divisor), S(0), divisor * scale_)),
        reciprocal_(estimate_reciprocal(divisor * scale_)) {
    if constexpr (sizeof(S) == 8) {
      const S error = subtract_product(S(1), scaled_, reciprocal_);
      reciprocal_ = multiply_add(multiply_add(error, error, error), reciprocal_, reciprocal_);
    }
  }

  SHOAL_INLINE S divide(S x) const {
    const S numerator = x * scale_;
    const S quotient = numerator * reciprocal_;
    return multiply_add(subtract_product(numerator, quotient, scaled_), reciprocal_, quotient);
  }

 private:
  // Good to about 20 bits.
  static SHOAL_INLINE S estimate_reciprocal(S x) {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(S) == 4) {
      asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    } else {
      asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(x));
    }
    return x;
#else
    return S(1) / x;
#endif
  }

  S scale_;
  S scaled_;
  S reciprocal_;
};

template <>
class Divisor<float> : public RefiningDivisor<float> {
  using RefiningDivisor::RefiningDivisor;
};

template <>
class Divisor<double> : public RefiningDivisor<double> {
  using RefiningDivisor::RefiningDivisor;
};

// x / z = x conj(z) / |z|^2, with both scaled so that |z| is about 1.
template <class R>
class Divisor<Complex<R>> {
 public:
  Divisor() = default;

  SHOAL_INLINE explicit Divisor(Complex<R> divisor)
      : scale_(power_of_two<R>(-exponent_of(divisor))),
        scaled_(select(is_infinite(largest_part(divisor)), Complex<R>(0), divisor * scale_)),
        squared_modulus_(squared_modulus(divisor * scale_)) {}

  SHOAL_INLINE Complex<R> divide(Complex<R> x) const {
    x = x * scale_;
    // The imaginary part is not fused, so that z / z is exactly 1.
    return {squared_modulus_.divide(multiply_add(x.re, scaled_.re, x.im * scaled_.im)),
            squared_modulus_.divide(x.im * scaled_.re - x.re * scaled_.im)};
  }

 private:
  R scale_;
  Complex<R> scaled_;
  Divisor<R> squared_modulus_;
};

// Below a zero pivot the column is already zero, and LAPACK leaves it so.
template <class V>
SHOAL_INLINE Divisor<V> divisor_unless_zero(V pivot) {
  return Divisor<V>(select(is_zero(pivot), V(1), pivot));
}

}  // namespace shoal
