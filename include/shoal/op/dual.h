// The dual number on which a user's template runs, to differentiate itself.
//
// It mixes with constants as a `float` does. It does not convert back to one, which would lose the
// derivative in silence.
#pragma once

#include "shoal/core/prelude.h"
#include "shoal/core/real.h"
#include "shoal/op/arrays.h"
#include "shoal/simd.h"

#ifndef SHOAL_ON_GPU
#include <math.h>  // NOLINT(modernize-deprecated-headers): the names must be global, as on a GPU.
#endif

namespace shoal::op::dual {

// R is a `float`, a `double`, or a pack of them that brings its own functions.
// clang-format off
using ::sqrt, ::cbrt, ::exp, ::exp2, ::expm1, ::log, ::log2, ::log10, ::log1p, ::sin, ::cos, ::tan,
    ::asin, ::acos, ::atan, ::sinh, ::cosh, ::tanh, ::asinh, ::acosh, ::atanh, ::erf, ::erfc,
    ::fabs, ::floor, ::ceil, ::trunc, ::round, ::rint, ::pow, ::hypot, ::atan2, ::fmod, ::copysign,
    ::fma, ::isnan, ::isinf, ::isfinite;
// clang-format on

template <class S>
concept Integer = requires(S x) { x << 1; };
template <class S>
concept Constant = Integer<S> || kIsSame<S, float> || kIsSame<S, double>;

// The chain rule. What does not move stays still even at an infinite slope, as of sqrt at 0.
template <class R>
SHOAL_INLINE constexpr R chain(R slope, R tangent) {
  return simd::select(tangent == 0, R(0), slope * tangent);
}

template <class R>
struct Number {
  R value;
  R tangent;

  Number() = default;
  SHOAL_INLINE constexpr Number(R at, R slope) : value(at), tangent(slope) {}
  // NOLINTBEGIN(misc-explicit-constructor): as in `T sum = 0`.
  SHOAL_INLINE constexpr Number(Constant auto x) : value(static_cast<R>(x)), tangent(0) {}
  template <class V>
    requires(kIsSame<V, R> && !Constant<V>)
  SHOAL_INLINE constexpr Number(V x) : value(x), tangent(0) {}
  // NOLINTEND(misc-explicit-constructor)

  template <Integer I>
  SHOAL_INLINE explicit operator I() const {
    return static_cast<I>(value);
  }

  // f(x), from f and its slope there.
  SHOAL_INLINE constexpr Number map(R f, R slope) const { return {f, chain(slope, tangent)}; }
  SHOAL_INLINE constexpr Number map(Number y, R f, R by_x, R by_y) const {
    return {f, chain(by_x, tangent) + chain(by_y, y.tangent)};
  }

  // clang-format off
#define SHOAL_OF_X(name) friend SHOAL_INLINE Number name(Number x)
#define SHOAL_OF_X_Y(name) friend SHOAL_INLINE Number name(Number x, Number y)
  // `slope` is in terms of the argument v and the result f.
#define SHOAL_RULE(name, slope) \
  SHOAL_OF_X(name) { const R v = x.value; const R f = name(v); return x.map(f, slope); }

  friend SHOAL_INLINE constexpr Number operator+(Number x) { return x; }
  friend SHOAL_INLINE constexpr Number operator-(Number x) { return {-x.value, -x.tangent}; }
  friend SHOAL_INLINE constexpr Number operator+(Number x, Number y) { return {x.value + y.value, x.tangent + y.tangent}; }
  friend SHOAL_INLINE constexpr Number operator-(Number x, Number y) { return {x.value - y.value, x.tangent - y.tangent}; }
  friend SHOAL_INLINE constexpr Number operator*(Number x, Number y) { return x.map(y, x.value * y.value, y.value, x.value); }
  friend SHOAL_INLINE constexpr Number operator/(Number x, Number y) {
    const R f = x.value / y.value;
    const R change = x.tangent - chain(f, y.tangent);
    return {f, simd::select(change == 0, R(0), change / y.value)};
  }
  SHOAL_INLINE Number& operator+=(Number y) { return *this = *this + y; }
  SHOAL_INLINE Number& operator-=(Number y) { return *this = *this - y; }
  SHOAL_INLINE Number& operator*=(Number y) { return *this = *this * y; }
  SHOAL_INLINE Number& operator/=(Number y) { return *this = *this / y; }

  static constexpr double kTwoOverRootPi = 1.1283791670955126;

  SHOAL_RULE(sqrt, 1 / (2 * f))
  SHOAL_RULE(cbrt, 1 / (3 * f * f))
  SHOAL_RULE(exp, f)
  SHOAL_RULE(exp2, f * R(Format<double>::kLogTwo))
  SHOAL_RULE(expm1, exp(v))
  SHOAL_RULE(log, 1 / v)
  SHOAL_RULE(log2, 1 / (v * R(Format<double>::kLogTwo)))
  SHOAL_RULE(log10, R(0.4342944819032518) / v)
  SHOAL_RULE(log1p, 1 / (1 + v))
  SHOAL_RULE(sin, cos(v))
  SHOAL_RULE(cos, -sin(v))
  SHOAL_RULE(tan, 1 + f * f)
  SHOAL_RULE(asin, 1 / sqrt((1 - v) * (1 + v)))
  SHOAL_RULE(acos, -1 / sqrt((1 - v) * (1 + v)))
  SHOAL_RULE(atan, 1 / (1 + v * v))
  SHOAL_RULE(sinh, cosh(v))
  SHOAL_RULE(cosh, sinh(v))
  SHOAL_RULE(tanh, 1 / cosh(v) / cosh(v))
  SHOAL_RULE(asinh, 1 / hypot(v, R(1)))
  SHOAL_RULE(acosh, 1 / sqrt(v - 1) / sqrt(v + 1))
  SHOAL_RULE(atanh, 1 / ((1 - v) * (1 + v)))
  SHOAL_RULE(erf, R(kTwoOverRootPi) * exp(-v * v))
  SHOAL_RULE(erfc, -R(kTwoOverRootPi) * exp(-v * v))
  SHOAL_RULE(fabs, simd::select(v < 0, R(-1), R(1)))
  SHOAL_OF_X(abs) { return fabs(x); }
  SHOAL_OF_X(rsqrt) { return 1 / sqrt(x); }
  SHOAL_OF_X(floor) { return floor(x.value); }
  SHOAL_OF_X(ceil) { return ceil(x.value); }
  SHOAL_OF_X(trunc) { return trunc(x.value); }
  SHOAL_OF_X(round) { return round(x.value); }
  SHOAL_OF_X(rint) { return rint(x.value); }

  SHOAL_OF_X_Y(pow) {
    const R f = pow(x.value, y.value);
    const R by_x = simd::select(y.value == 0, R(0), y.value * pow(x.value, y.value - 1));
    return x.map(y, f, by_x, simd::select(x.value == 0, R(0), f * log(x.value)));
  }
  SHOAL_OF_X_Y(hypot) {
    const R f = hypot(x.value, y.value);
    return x.map(y, f, x.value / f, y.value / f);
  }
  SHOAL_OF_X_Y(atan2) {
    const R r = hypot(x.value, y.value);
    return x.map(y, atan2(x.value, y.value), y.value / r / r, -x.value / r / r);
  }
  SHOAL_OF_X_Y(fmod) {
    const R f = fmod(x.value, y.value);
    return x.map(y, f, 1, rint((f - x.value) / y.value));
  }
  SHOAL_OF_X_Y(copysign) { return copysign(R(1), y.value) * fabs(x); }
  // As in JAX, the two share a tie.
  SHOAL_OF_X_Y(fmax) {
    const auto takes_y = (x.value < y.value) | isnan(x.value);
    const R tangent = simd::select(takes_y, y.tangent, x.tangent);
    return {simd::select(takes_y, y.value, x.value),
            simd::select(x.value == y.value, (x.tangent + y.tangent) / 2, tangent)};
  }
  SHOAL_OF_X_Y(fmin) { return -fmax(-x, -y); }
  SHOAL_OF_X_Y(max) { return fmax(x, y); }
  SHOAL_OF_X_Y(min) { return fmin(x, y); }
  friend SHOAL_INLINE Number fma(Number x, Number y, Number z) { return {fma(x.value, y.value, z.value), (x * y + z).tangent}; }
  friend SHOAL_INLINE void sincos(Number x, Number* sine, Number* cosine) { *sine = sin(x); *cosine = cos(x); }
  friend SHOAL_INLINE auto isnan(Number x) { return isnan(x.value); }
  friend SHOAL_INLINE auto isinf(Number x) { return isinf(x.value); }
  friend SHOAL_INLINE auto isfinite(Number x) { return isfinite(x.value); }
#undef SHOAL_RULE
#undef SHOAL_OF_X_Y
#undef SHOAL_OF_X
  // clang-format on
};

// A constant keeps its type here, so that a branch goes the way that it does for a `float`. As
// friends, NVRTC 13.0 would not find these.
// clang-format off
#define SHOAL_COMPARISON(op) \
  template <class R> SHOAL_INLINE auto operator op(Number<R> x, Number<R> y) { return x.value op y.value; } \
  template <class R, Constant S> SHOAL_INLINE auto operator op(Number<R> x, S y) { return x.value op y; } \
  template <class R, Constant S> SHOAL_INLINE auto operator op(S x, Number<R> y) { return x op y.value; }
// clang-format on
SHOAL_COMPARISON(<)
SHOAL_COMPARISON(<=)
SHOAL_COMPARISON(>)
SHOAL_COMPARISON(>=)
SHOAL_COMPARISON(==)
SHOAL_COMPARISON(!=)
#undef SHOAL_COMPARISON

// The rest work on each entry of a scalar or a C array.

template <class A>
using Lifted = WithEntry<Number<EntryOf<A>>, A>;

template <class Reference>
struct Referred;
template <class A>
struct Referred<A&> {
  using Type = A;
};
template <class A>
struct Referred<const A&> : Referred<A&> {};
// For a parameter that is a reference.
template <class Reference>
using Like = Lifted<typename Referred<Reference>::Type>;

// Scratch memory has a last dimension of 2, for the value and the tangent.
template <class R>
  requires(Layers<R>::kCount == 0)
SHOAL_INLINE Number<R>& as_numbers(R (&pair)[2]) {
  return reinterpret_cast<Number<R>&>(pair);
}

template <int M, class Row>
SHOAL_INLINE auto& as_rows(Row& first) {
  return reinterpret_cast<Row(&)[M]>(first);
}

template <class Row, int M, int N>
SHOAL_INLINE auto& as_numbers(Row (&pairs)[M][N]) {
  return dual::as_rows<M>(dual::as_numbers(pairs[0]));
}

SHOAL_INLINE void copy(auto& to, const auto& from) {
  op::for_each_entry([](auto& x, auto y) { x = y; }, to, from);
}

SHOAL_INLINE void lift(auto& numbers, const auto& values, const auto& tangents) {
  op::for_each_entry([](auto& x, auto value, auto tangent) { x = {value, tangent}; }, numbers,
                     values, tangents);
}

SHOAL_INLINE void get_values(const auto& numbers, auto& values) {
  op::for_each_entry([](auto x, auto& value) { value = x.value; }, numbers, values);
}

SHOAL_INLINE void get_tangents(const auto& numbers, auto& tangents) {
  op::for_each_entry([](auto x, auto& tangent) { tangent = x.tangent; }, numbers, tangents);
}

// Adds the product of a result's tangent and its cotangent to `sum`.
SHOAL_INLINE void add_pairing(auto& sum, const auto& numbers, const auto& cotangents) {
  op::for_each_entry([&](auto x, auto weight) { sum += chain(x.tangent, weight); }, numbers,
                     cotangents);
}

// Moves each entry of an operand in turn. `run` adds the results' pairings to its argument.
// `cotangents` is an array or a sum.
SHOAL_INLINE void pull_back(auto& numbers, auto& cotangents, auto run) {
  const auto move_one = [&](auto& x, auto& cotangent) {
    decltype(x.tangent) pairing = 0;
    x.tangent = 1;
    run(pairing);
    x.tangent = 0;
    if constexpr (requires { cotangent = pairing; }) {
      cotangent = pairing;
    } else {
      cotangent += pairing;
    }
  };
  op::for_each_entry(move_one, numbers, cotangents);
}

}  // namespace shoal::op::dual

namespace shoal::simd {

// For a pack's condition, and a dual number on either side.
template <class Condition, class Yes, class No, class Number = decltype(true ? Yes() : No())>
  requires requires(Condition condition, Number x) { condition.mask, x.tangent; }
Number select(Condition condition, Yes yes, No no) {
  return {simd::select(condition, Number(yes).value, Number(no).value),
          simd::select(condition, Number(yes).tangent, Number(no).tangent)};
}

}  // namespace shoal::simd
