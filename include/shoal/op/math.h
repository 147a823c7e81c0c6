// For a user's kernel on a CPU: functions that a GPU's compiler has, and that behave as there.
#pragma once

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
