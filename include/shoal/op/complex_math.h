// For a user's kernel: the elementary functions of a complex number, as JAX has them.
#pragma once

#include "shoal/core/complex_operators.h"
#include "shoal/fuse/complex.h"

#ifndef SHOAL_ON_GPU
#include <math.h>  // NOLINT(modernize-deprecated-headers): the names must be global, as on a GPU.
#endif

namespace shoal::op::complex_math {

// clang-format off
template <class R> SHOAL_INLINE R real(Complex<R> z) { return z.re; }
template <class R> SHOAL_INLINE R imag(Complex<R> z) { return z.im; }
template <class R> SHOAL_INLINE R abs(Complex<R> z) { return fuse::abs(z); }
template <class R> SHOAL_INLINE R arg(Complex<R> z) { return fuse::arc_tangent(z.im, z.re); }
template <class R> SHOAL_INLINE Complex<R> sqrt(Complex<R> z) { return fuse::square_root(z); }
template <class R> SHOAL_INLINE Complex<R> exp(Complex<R> z) { return fuse::exponential(z); }
template <class R> SHOAL_INLINE Complex<R> log(Complex<R> z) { return fuse::logarithm(z); }
template <class R> SHOAL_INLINE Complex<R> tan(Complex<R> z) { return fuse::tangent(z); }
template <class R> SHOAL_INLINE Complex<R> tanh(Complex<R> z) { return fuse::hyperbolic_tangent(z); }
template <class R> SHOAL_INLINE Complex<R> pow(Complex<R> z, Complex<R> w) { return fuse::power(z, w); }
template <class R> SHOAL_INLINE Complex<R> pow(Complex<R> z, PartOf<R> x) { return fuse::power(z, Complex<R>(x)); }
template <class R> SHOAL_INLINE Complex<R> pow(PartOf<R> x, Complex<R> w) { return fuse::power(Complex<R>(x), w); }
// clang-format on

template <class R>
SHOAL_INLINE Complex<R> sinh(Complex<R> z) {
  return {::sinh(z.re) * ::cos(z.im), z.im == 0 ? z.im : ::cosh(z.re) * ::sin(z.im)};
}

template <class R>
SHOAL_INLINE Complex<R> cosh(Complex<R> z) {
  return {::cosh(z.re) * ::cos(z.im), z.im == 0 ? z.im : ::sinh(z.re) * ::sin(z.im)};
}

template <class R>
SHOAL_INLINE Complex<R> sin(Complex<R> z) {
  const Complex<R> of_iz = complex_math::sinh(Complex<R>(-z.im, z.re));
  return {of_iz.im, -of_iz.re};
}

template <class R>
SHOAL_INLINE Complex<R> cos(Complex<R> z) {
  return complex_math::cosh(Complex<R>(-z.im, z.re));
}

}  // namespace shoal::op::complex_math
