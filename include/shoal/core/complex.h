// Complex numbers over any real value type, laid out as JAX stores them.
#pragma once

#include "shoal/core/real.h"

namespace shoal {

template <class R>
struct alignas(2 * sizeof(R) <= 16 ? 2 * sizeof(R) : alignof(R)) Complex {
  R re;
  R im;

  Complex() = default;
  SHOAL_INLINE Complex(R real, R imaginary) : re(real), im(imaginary) {}
  SHOAL_INLINE explicit Complex(R real) : re(real), im(static_cast<R>(0)) {}
  SHOAL_INLINE explicit Complex(int real) : re(static_cast<R>(real)), im(static_cast<R>(0)) {}

  friend SHOAL_INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend SHOAL_INLINE Complex operator-(Complex z) { return {-z.re, -z.im}; }
  friend SHOAL_INLINE Complex operator*(Complex z, R x) { return {z.re * x, z.im * x}; }
  friend SHOAL_INLINE Complex operator/(Complex z, R x) { return {z.re / x, z.im / x}; }
  friend SHOAL_INLINE Complex operator*(Complex a, Complex b) {
    return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
  }
};

template <class R>
struct Traits<Complex<R>> : Traits<R> {};

template <class Mask, class R>
SHOAL_INLINE Complex<R> select(Mask mask, Complex<R> yes, Complex<R> no) {
  return {select(mask, yes.re, no.re), select(mask, yes.im, no.im)};
}

template <class R>
SHOAL_INLINE Complex<R> subtract_product(Complex<R> c, Complex<R> a, Complex<R> b) {
  return {add_product(subtract_product(c.re, a.re, b.re), a.im, b.im),
          subtract_product(subtract_product(c.im, a.re, b.im), a.im, b.re)};
}

template <class R>
SHOAL_INLINE Complex<R> add_product(Complex<R> c, Complex<R> a, Complex<R> b) {
  return {subtract_product(add_product(c.re, a.re, b.re), a.im, b.im),
          add_product(add_product(c.im, a.re, b.im), a.im, b.re)};
}

template <class R>
SHOAL_INLINE Complex<R> add_scaled(Complex<R> c, Complex<R> a, R x) {
  return {fma(a.re, x, c.re), fma(a.im, x, c.im)};
}

template <class R>
SHOAL_INLINE R pivot_size(Complex<R> z) {
  return abs(z.re) + abs(z.im);
}

template <class R>
SHOAL_INLINE R largest_part(Complex<R> z) {
  return max(abs(z.re), abs(z.im));
}

template <class R>
SHOAL_INLINE auto is_zero(Complex<R> z) {
  return pivot_size(z) == R(0);
}

template <class R>
SHOAL_INLINE Complex<R> conj(Complex<R> z) {
  return {z.re, -z.im};
}

template <class R>
SHOAL_INLINE R real_part(Complex<R> z) {
  return z.re;
}

template <class R>
SHOAL_INLINE R imaginary_part(Complex<R> z) {
  return z.im;
}

template <class R>
SHOAL_INLINE IndexOf<R> largest_exponent_field(Complex<R> z) {
  return max(largest_exponent_field(z.re), largest_exponent_field(z.im));
}

template <class R>
SHOAL_INLINE R squared_modulus(Complex<R> z) {
  return fma(z.re, z.re, z.im * z.im);
}

template <class R>
SHOAL_INLINE Complex<R> unscaled_reciprocal(Complex<R> z) {
  return conj(z) / squared_modulus(z);
}

template <class R>
SHOAL_INLINE Complex<R> unscaled_phase(Complex<R> z) {
  return z / sqrt(squared_modulus(z));
}

}  // namespace shoal
