// For a user's kernel: the real functions that one platform's compiler has and another's lacks.
#pragma once

#include "shoal/core/real.h"

#ifdef SHOAL_ON_GPU

namespace shoal::op::math {

// CUDA's own min and max cannot choose between float and double for an integer.
template <class A, class B>
concept Mixed = requires(A a) { a << 1; } != requires(B b) { b << 1; } &&
                (kIsSame<decltype(A() + B()), float> || kIsSame<decltype(A() + B()), double>);

template <class A, class B>
  requires Mixed<A, B>
SHOAL_INLINE auto min(A a, B b) {
  return ::fmin(decltype(a + b)(a), decltype(a + b)(b));
}

template <class A, class B>
  requires Mixed<A, B>
SHOAL_INLINE auto max(A a, B b) {
  return ::fmax(decltype(a + b)(a), decltype(a + b)(b));
}

// hipRTC has only the one for double. A template gives way to a compiler that has both.
template <class = void>
SHOAL_INLINE void sincos(float x, float* sine, float* cosine) {
  ::sincosf(x, sine, cosine);
}

}  // namespace shoal::op::math

#else

#include <math.h>  // NOLINT(modernize-deprecated-headers): the names must be global, as on a GPU.

#include <type_traits>

namespace shoal::op::math {

// As fmin and fmax, these two pass over a NaN.

template <class A, class B>
  requires std::is_arithmetic_v<decltype(A() + B())>
auto min(A a, B b) {
  using T = decltype(a + b);
  if constexpr (std::is_floating_point_v<T>) return ::fmin(T(a), T(b));
  if constexpr (!std::is_floating_point_v<T>) return T(b) < T(a) ? T(b) : T(a);
}

template <class A, class B>
  requires std::is_arithmetic_v<decltype(A() + B())>
auto max(A a, B b) {
  using T = decltype(a + b);
  if constexpr (std::is_floating_point_v<T>) return ::fmax(T(a), T(b));
  if constexpr (!std::is_floating_point_v<T>) return T(a) < T(b) ? T(b) : T(a);
}

// The rest are templates, which give way to a C library that has them.

template <class T>
auto rsqrt(T x) {
  return 1 / ::sqrt(x);
}

template <class T>
float rsqrtf(T x) {
  return math::rsqrt(static_cast<float>(x));
}

template <class X, class T>
void sincos(X x, T* sine, T* cosine) {
  *sine = ::sin(T(x));
  *cosine = ::cos(T(x));
}

}  // namespace shoal::op::math

#endif
