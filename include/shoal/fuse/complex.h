// Complex arithmetic and elementary functions, with the branch cuts of C99.
#pragma once

#include "shoal/fuse/floating.h"

namespace shoal::fuse {

// clang-format off
template <class R> SHOAL_INLINE Complex<R> complex(R re, R im) { return {re, im}; }
template <class R> SHOAL_INLINE R real(Complex<R> z) { return z.re; }
template <class R> SHOAL_INLINE R imag(Complex<R> z) { return z.im; }
template <class R> SHOAL_INLINE R abs(Complex<R> z) { return hypotenuse(z.re, z.im); }
// clang-format on

// Smith's method, which squares nothing. A zero or an infinite divisor gives what C99 asks.
template <class R>
SHOAL_INLINE Complex<R> divide(Complex<R> a, Complex<R> b) {
  const auto is_steep = fuse::abs(b.re) < fuse::abs(b.im);
  // Multiplying both by -i makes the divisor's real part the larger.
  const Complex<R> x = select(is_steep, Complex<R>(a.im, -a.re), a);
  const Complex<R> y = select(is_steep, Complex<R>(b.im, -b.re), b);
  const R ratio = select(y.re == R(0) || is_infinite(y.im), R(0), y.im / y.re);
  const R scale = y.re + select(is_infinite(y.im), R(0), y.im * ratio);
  return {(x.re + x.im * ratio) / scale, (x.im - x.re * ratio) / scale};
}

template <class R>
SHOAL_INLINE Complex<R> sign(Complex<R> z) {
  return select(is_zero(z), z, z / fuse::abs(z));
}

// On the branch cut, the sign of the zero picks the side.
template <class R>
SHOAL_INLINE Complex<R> signed_square_root(Complex<R> z) {
  // Keeps the sum below from overflowing or underflowing.
  const R scale = select(largest_part(z) > R(1), R(0.5), R(2));
  const Complex<R> w = z * (scale * scale);
  const R larger = square_root((fuse::abs(w.re) + fuse::abs(w)) * R(0.5)) / scale;
  const R smaller = select(larger == R(0), R(0), fuse::abs(z.im) / (larger + larger));
  const auto is_left = z.re < R(0);
  const Complex<R> root(select(is_left, smaller, larger),
                        copy_sign(select(is_left, larger, smaller), z.im));
  return select(is_infinite(z.im), Complex<R>(infinity<R>(), z.im), root);
}

// XLA takes the upper side of the cut for either zero, here alone.
template <class R>
SHOAL_INLINE Complex<R> square_root(Complex<R> z) {
  return signed_square_root(Complex<R>(z.re, z.im + R(0)));
}

template <class R>
SHOAL_INLINE Complex<R> reciprocal_square_root(Complex<R> z) {
  return divide(Complex<R>(1), signed_square_root(z));
}

// e^x times the factor. That may be finite where e^x is not.
template <class R>
SHOAL_INLINE Complex<R> times_exponential(Complex<R> factor, R x) {
  const auto is_large = x > R(64);
  const R first = exponential(select(is_large, x * R(0.5), x));
  const Complex<R> product = factor * first * select(is_large, first, R(1));
  return {product.re, select(factor.im == R(0), factor.im, product.im)};
}

template <class R>
SHOAL_INLINE Complex<R> exponential(Complex<R> z) {
  return times_exponential(Complex<R>(cosine(z.im), sine(z.im)), z.re);
}

template <class R>
SHOAL_INLINE Complex<R> exponential_minus_one(Complex<R> z) {
  const Complex<R> whole = exponential(z);
  const R half = sine(z.im * R(0.5));
  const R small = exponential_minus_one(z.re) * cosine(z.im) - R(2) * half * half;
  return {select(z.re < R(1), small, whole.re - R(1)), whole.im};
}

template <class R>
SHOAL_INLINE Complex<R> logarithm(Complex<R> z) {
  const R larger = maximum(fuse::abs(z.re), fuse::abs(z.im));
  const R smaller = minimum(fuse::abs(z.re), fuse::abs(z.im));
  // Near the unit circle, |z|^2 - 1 is found without forming |z|.
  const auto is_near = larger > R(0.5) && larger < R(2);
  const R ratio = select(larger == smaller, R(1), smaller / larger);
  const R excess =
      select(is_near, (larger - R(1)) * (larger + R(1)) + smaller * smaller, ratio * ratio);
  return {select(is_near, R(0), logarithm(larger)) + R(0.5) * log_plus_one(excess),
          arc_tangent(z.im, z.re)};
}

template <class R>
SHOAL_INLINE Complex<R> log_plus_one(Complex<R> z) {
  const Complex<R> whole = logarithm(Complex<R>(z.re + R(1), z.im));
  const R small = R(0.5) * log_plus_one(z.re * (z.re + R(2)) + z.im * z.im);
  return {select(largest_part(z) < R(0.5), small, whole.re), whole.im};
}

template <class R>
SHOAL_INLINE Complex<R> binary_exponential(Complex<R> z) {
  return exponential(z * R(Format<double>::kLogTwo));
}

template <class R>
SHOAL_INLINE Complex<R> binary_logarithm(Complex<R> z) {
  return logarithm(z) / R(Format<double>::kLogTwo);
}

template <class R>
SHOAL_INLINE Complex<R> power(Complex<R> base, Complex<R> exponent) {
  const Complex<R> usual = exponential(exponent * logarithm(base));
  const auto vanishes = is_zero(base) && exponent.re > R(0) && exponent.im == R(0);
  const auto is_one = is_zero(exponent) || (base.re == R(1) && base.im == R(0));
  return select(is_one, Complex<R>(1), select(vanishes, Complex<R>(0), usual));
}

// Kahan's formula, from "Branch cuts for complex elementary functions".
template <class R>
SHOAL_INLINE Complex<R> hyperbolic_tangent(Complex<R> z) {
  const R size = fuse::abs(z.re);
  const R grown = exponential_minus_one(size);
  const R sinh = copy_sign(R(0.5) * (grown + grown / (grown + R(1))), z.re);
  const R t = tangent(z.im);
  const R secant_squared = R(1) + t * t;
  const Complex<R> usual = Complex<R>(secant_squared * square_root(R(1) + sinh * sinh) * sinh, t) /
                           (R(1) + secant_squared * sinh * sinh);
  const Complex<R> far(copy_sign(R(1), z.re),
                       R(4) * t / secant_squared * exponential(R(-2) * size));
  return select(size > R(20), far, usual);
}

template <class R>
SHOAL_INLINE Complex<R> tangent(Complex<R> z) {
  const Complex<R> of_iz = hyperbolic_tangent(Complex<R>(-z.im, z.re));
  return {of_iz.im, -of_iz.re};
}

}  // namespace shoal::fuse
