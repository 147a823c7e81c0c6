// The rest of complex arithmetic, which users' kernels expect and Shoal's own do without.
#pragma once

#include "shoal/core/divisor.h"

namespace shoal {

// The real operand is not deduced, so an `int` or a `double` converts.
template <class R>
using PartOf = RealOf<Complex<R>>;

// clang-format off
template <class R> SHOAL_INLINE Complex<R> operator+(Complex<R> z, PartOf<R> x) { return {z.re + x, z.im}; }
template <class R> SHOAL_INLINE Complex<R> operator+(PartOf<R> x, Complex<R> z) { return z + x; }
template <class R> SHOAL_INLINE Complex<R> operator-(Complex<R> a, Complex<R> b) { return a + -b; }
template <class R> SHOAL_INLINE Complex<R> operator-(Complex<R> z, PartOf<R> x) { return z + -x; }
template <class R> SHOAL_INLINE Complex<R> operator-(PartOf<R> x, Complex<R> z) { return x + -z; }
template <class R> SHOAL_INLINE Complex<R> operator*(PartOf<R> x, Complex<R> z) { return z * x; }
template <class R> SHOAL_INLINE Complex<R> operator/(Complex<R> a, Complex<R> b) { return Divisor<Complex<R>>(b).divide(a); }
template <class R> SHOAL_INLINE Complex<R> operator/(PartOf<R> x, Complex<R> z) { return Complex<R>(x) / z; }
template <class R> SHOAL_INLINE bool operator==(Complex<R> a, Complex<R> b) { return a.re == b.re && a.im == b.im; }

template <class R, class V> SHOAL_INLINE Complex<R>& operator+=(Complex<R>& z, V x) { return z = z + x; }
template <class R, class V> SHOAL_INLINE Complex<R>& operator-=(Complex<R>& z, V x) { return z = z - x; }
template <class R, class V> SHOAL_INLINE Complex<R>& operator*=(Complex<R>& z, V x) { return z = z * x; }
template <class R, class V> SHOAL_INLINE Complex<R>& operator/=(Complex<R>& z, V x) { return z = z / x; }
// clang-format on

}  // namespace shoal
