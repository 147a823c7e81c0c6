// The T on which a user's template runs for several items at once, one in each lane of a vector.
//
// It mixes with constants as a `float` does. Where the code needs one answer from all the lanes,
// as at a branch, it gets that of the first active lane, the leader. Lanes with another answer stop
// being active, and shoal/op/packs.h runs the function again for them. So any code is right, and
// code on which the items agree is fast.
#pragma once

#include <bit>

#include "shoal/core/simd_math.h"
#include "shoal/simd.h"

namespace shoal::op::packs {

namespace isa = cpu::SHOAL_ISA;

template <class S>
using Vector = isa::Pack<S, isa::kFullWidth<S>>;

// A bit for each lane.
using LaneSet = unsigned;

inline thread_local LaneSet active;

// Not inlined, which keeps the search for thread-local memory out of the usual path.
[[gnu::noinline]] inline LaneSet active_lanes() { return active; }

// Returns whether the leader is one of `lanes`, and keeps those that are as it is.
[[gnu::noinline]] inline bool follow_leader(LaneSet lanes) {
  const bool is_among = (lanes & active & -active) != 0;
  active &= is_among ? lanes : ~lanes;
  return is_among;
}

// The result of a comparison.
template <class S>
struct Condition {
  static constexpr LaneSet kAll = (1U << Vector<S>::kLanes) - 1;

  decltype(Vector<S>() < Vector<S>()) mask;

  LaneSet lanes() const {
#ifdef __AVX512F__
    const auto words = __builtin_bit_cast(__m512i, mask);
    return sizeof(S) == 4 ? _mm512_movepi32_mask(words) : _mm512_movepi64_mask(words);
#elif defined(__AVX2__)
    return sizeof(S) == 4 ? _mm256_movemask_ps(__builtin_bit_cast(__m256, mask))
                          : _mm256_movemask_pd(__builtin_bit_cast(__m256d, mask));
#else
    LaneSet found = 0;
    for (int lane = 0; lane < Vector<S>::kLanes; ++lane) found |= mask[lane] & 1U << lane;
    return found;
#endif
  }

  // NOLINTNEXTLINE(misc-explicit-constructor): as in `bool is_done = x < y`.
  operator bool() const {
    const LaneSet holding = lanes();
    if (holding == 0 || holding == kAll) [[likely]]
      return holding != 0;
    return follow_leader(holding);
  }

  // && and || are the language's own, which may leave their second operand out.
  friend Condition operator!(Condition a) { return {~a.mask}; }
  friend Condition operator&(Condition a, Condition b) { return {a.mask & b.mask}; }
  friend Condition operator|(Condition a, Condition b) { return {a.mask | b.mask}; }
  Condition& operator&=(Condition other) { return *this = *this & other; }
  Condition& operator|=(Condition other) { return *this = *this | other; }
};

// The leader's value. Only the lanes that have its bits stay active.
template <class E, int W>
E agree_on(isa::Pack<E, W> values) {
  using S = std::conditional_t<sizeof(E) == 4, float, double>;
  using Bits = isa::Pack<typename Format<S>::Bits, W>;
  const auto bits = __builtin_bit_cast(Bits, values);
  if (Condition<S>{bits == Bits(bits[0])}.lanes() == Condition<S>::kAll) return values[0];
  const int leader = std::countr_zero(active_lanes());
  follow_leader(Condition<S>{bits == Bits(bits[leader])}.lanes());
  return values[leader];
}

template <class S>
struct Number {
  Vector<S> pack;

  Number() = default;
  // NOLINTBEGIN(misc-explicit-constructor): as in `T sum = 0`.
  template <class Constant>
    requires std::is_arithmetic_v<Constant>
  constexpr Number(Constant x) : pack(x) {}
  constexpr Number(Vector<S> values) : pack(values) {}
  Number(Condition<S> holds) : pack(isa::select(holds.mask, Vector<S>(1), Vector<S>(0))) {}
  // NOLINTEND(misc-explicit-constructor)

  explicit operator bool() const { return *this != 0; }
  template <class I>
    requires std::is_integral_v<I>
  explicit operator I() const {
    return static_cast<I>(agree_on(trunc(*this).pack));
  }

  // clang-format off
  // NOLINTBEGIN(bugprone-macro-parentheses): they define functions.
#define SHOAL_ARITHMETIC(op) \
  friend Number operator op(Number x, Number y) { return x.pack op y.pack; } \
  Number& operator op##=(Number y) { return *this = *this op y; }
#define SHOAL_COMPARISON(op) \
  friend Condition<S> operator op(Number x, Number y) { return {x.pack op y.pack}; }
#define SHOAL_OF_X(name) friend Number name(Number x) { return isa::name(x.pack); }
#define SHOAL_OF_X_Y(name) friend Number name(Number x, Number y) { return isa::name(x.pack, y.pack); }
  // The compiler makes one instruction of the lanes' calls, where there is one.
#define SHOAL_BY_LANES(name, ...) \
  Vector<S>::generate([&](int i) { return sizeof(S) == 4 ? __builtin_##name##f(__VA_ARGS__) : static_cast<S>(__builtin_##name(__VA_ARGS__)); })
#define SHOAL_ROUNDING(name) friend Number name(Number x) { return SHOAL_BY_LANES(name, x.pack[i]); }

  friend Number operator+(Number x) { return x; }
  friend Number operator-(Number x) { return -x.pack; }
  SHOAL_ARITHMETIC(+) SHOAL_ARITHMETIC(-) SHOAL_ARITHMETIC(*) SHOAL_ARITHMETIC(/)
  SHOAL_COMPARISON(<) SHOAL_COMPARISON(<=) SHOAL_COMPARISON(>) SHOAL_COMPARISON(>=)
  SHOAL_COMPARISON(==) SHOAL_COMPARISON(!=)

  SHOAL_OF_X(abs) SHOAL_OF_X(sqrt) SHOAL_OF_X(cbrt) SHOAL_OF_X(erf) SHOAL_OF_X(erfc)
  SHOAL_OF_X(exp) SHOAL_OF_X(exp2) SHOAL_OF_X(expm1)
  SHOAL_OF_X(log) SHOAL_OF_X(log2) SHOAL_OF_X(log10) SHOAL_OF_X(log1p)
  SHOAL_OF_X(sin) SHOAL_OF_X(cos) SHOAL_OF_X(tan) SHOAL_OF_X(asin) SHOAL_OF_X(acos) SHOAL_OF_X(atan)
  SHOAL_OF_X(sinh) SHOAL_OF_X(cosh) SHOAL_OF_X(tanh)
  SHOAL_OF_X(asinh) SHOAL_OF_X(acosh) SHOAL_OF_X(atanh)
  SHOAL_OF_X_Y(pow) SHOAL_OF_X_Y(hypot) SHOAL_OF_X_Y(atan2)
  SHOAL_ROUNDING(floor) SHOAL_ROUNDING(ceil) SHOAL_ROUNDING(trunc)
  SHOAL_ROUNDING(round) SHOAL_ROUNDING(rint)

  friend Number fmod(Number x, Number y) { return SHOAL_BY_LANES(fmod, x.pack[i], y.pack[i]); }
  friend Number fma(Number x, Number y, Number z) { return SHOAL_BY_LANES(fma, x.pack[i], y.pack[i], z.pack[i]); }
  friend Number copysign(Number x, Number y) { return isa::copy_sign(x.pack, y.pack); }
  friend Number fabs(Number x) { return abs(x); }
  friend Number rsqrt(Number x) { return 1 / sqrt(x); }
  friend Number fmax(Number x, Number y) { return isa::select(((x < y) | isnan(x)).mask, y.pack, x.pack); }
  friend Number fmin(Number x, Number y) { return isa::select(((y < x) | isnan(x)).mask, y.pack, x.pack); }
  friend Number max(Number x, Number y) { return fmax(x, y); }
  friend Number min(Number x, Number y) { return fmin(x, y); }
  friend void sincos(Number x, Number* sine, Number* cosine) { *sine = sin(x); *cosine = cos(x); }
  friend Condition<S> isnan(Number x) { return x != x; }  // NOLINT(misc-redundant-expression)
  friend Condition<S> isinf(Number x) { return abs(x) > Format<S>::kLargest; }
  friend Condition<S> isfinite(Number x) { return abs(x) <= Format<S>::kLargest; }
#undef SHOAL_ROUNDING
#undef SHOAL_BY_LANES
#undef SHOAL_OF_X_Y
#undef SHOAL_OF_X
#undef SHOAL_COMPARISON
#undef SHOAL_ARITHMETIC
  // NOLINTEND(bugprone-macro-parentheses)
  // clang-format on
};

}  // namespace shoal::op::packs

namespace shoal {

template <class S>
struct Traits<op::packs::Number<S>> : Traits<S> {};

namespace simd {

// A choice between two integers stays an integer, and so is a branch.
template <class S, class Yes, class No>
  requires(std::is_convertible_v<Yes, op::packs::Number<S>> &&
           std::is_convertible_v<No, op::packs::Number<S>> &&
           !(std::is_integral_v<Yes> && std::is_integral_v<No>))
op::packs::Number<S> select(op::packs::Condition<S> condition, Yes yes, No no) {
  using Number = op::packs::Number<S>;
  return op::packs::isa::select(condition.mask, Number(yes).pack, Number(no).pack);
}

template <class S>
bool any(op::packs::Condition<S> condition) {
  const op::packs::LaneSet holding = condition.lanes();
  if (holding == 0 || holding == condition.kAll) return holding != 0;
  return (holding & op::packs::active_lanes()) != 0;
}

template <class S>
bool all(op::packs::Condition<S> condition) {
  return !simd::any(!condition);
}

}  // namespace simd

}  // namespace shoal
