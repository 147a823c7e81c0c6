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

// Whether x and its reciprocal are both normal numbers.
template <class V>
SHOAL_INLINE bool is_in_safe_range(V x) {
  const RealOf<V> size = pivot_size(x);
  return size >= power_of_two<V>(-kExponentLimit<V>) && size <= power_of_two<V>(kExponentLimit<V>);
}

// A GPU divides in software, with a slow path that a zero numerator takes. For a divisor in the
// safe range, this shares the reciprocal between numerators, and corrects each quotient with its
// remainder.
template <class S>
class SafeRangeDivisor {
 public:
  SafeRangeDivisor() = default;

  SHOAL_INLINE explicit SafeRangeDivisor(S divisor)
      : SafeRangeDivisor(divisor, estimate_reciprocal(divisor)) {}

  SHOAL_INLINE SafeRangeDivisor(S divisor, S estimate) : divisor_(divisor), reciprocal_(estimate) {
    if constexpr (sizeof(S) == 8) {
      const S error = subtract_product(S(1), divisor_, estimate);
      reciprocal_ = fma(fma(error, error, error), estimate, estimate);
    }
  }

  SHOAL_INLINE S divide(S x) const {
    const S quotient = x * reciprocal_;
    return fma(subtract_product(x, quotient, divisor_), reciprocal_, quotient);
  }

  // To a unit in the last place.
  SHOAL_INLINE S reciprocal() const { return reciprocal_; }

  // Good to a unit in the last place of a float, and to about 20 bits of a double.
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

 private:
  S divisor_;
  S reciprocal_;
};

template <class S>
SHOAL_INLINE S safe_range_reciprocal(S x) {
  return SafeRangeDivisor<S>(x).reciprocal();
}

// The next two are for results and operands in the safe range. On a GPU they nearly always round as
// a division and a root would, and have neither their length nor their branches.

template <class V>
SHOAL_INLINE V safe_range_quotient(V x, RealOf<V> divisor) {
#ifdef SHOAL_ON_GPU
  const SafeRangeDivisor<RealOf<V>> by(divisor);
  if constexpr (kIsSame<V, RealOf<V>>) {
    return by.divide(x);
  } else {
    return {by.divide(x.re), by.divide(x.im)};
  }
#else
  return x / divisor;
#endif
}

template <class R>
SHOAL_INLINE R safe_range_sqrt(R x) {
#ifdef SHOAL_ON_GPU
  const R estimate = reciprocal_sqrt(x);
  const R rough = x * estimate;
  return fma(fma(-rough, rough, x), R(0.5F) * estimate, rough);
#else
  return sqrt(x);
#endif
}

// Scales any divisor into the safe range.
template <class S>
class ScalingDivisor {
 public:
  ScalingDivisor() = default;

  SHOAL_INLINE explicit ScalingDivisor(S divisor)
      : scale_(power_of_two<S>(-exponent_of(divisor))),
        // The remainder of x / inf must be x, not NaN.
        scaled_(select(is_infinite(divisor), S(0), divisor * scale_),
                SafeRangeDivisor<S>::estimate_reciprocal(divisor * scale_)) {}

  SHOAL_INLINE S divide(S x) const { return scaled_.divide(x * scale_); }

 private:
  S scale_;
  SafeRangeDivisor<S> scaled_;
};

template <>
class Divisor<float> : public ScalingDivisor<float> {
  using ScalingDivisor::ScalingDivisor;
};

template <>
class Divisor<double> : public ScalingDivisor<double> {
  using ScalingDivisor::ScalingDivisor;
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
    return {squared_modulus_.divide(fma(x.re, scaled_.re, x.im * scaled_.im)),
            squared_modulus_.divide(x.im * scaled_.re - x.re * scaled_.im)};
  }

 private:
  R scale_;
  Complex<R> scaled_;
  Divisor<R> squared_modulus_;
};

// Squaring needs the scaling even so.
template <class S>
class SafeRangeDivisor<Complex<S>> : public Divisor<Complex<S>> {
  using Divisor<Complex<S>>::Divisor;
};

// Below a zero pivot the column is already zero, and a factorization keeps it so. Dividing by the
// pivot instead makes every row non-finite.
enum class ZeroPivot : unsigned char { kKeep, kDivide };

template <ZeroPivot kZeroPivot, class V>
SHOAL_INLINE Divisor<V> pivot_divisor(V pivot) {
  return Divisor<V>(kZeroPivot == ZeroPivot::kKeep ? select(is_zero(pivot), V(1), pivot) : pivot);
}

}  // namespace shoal
