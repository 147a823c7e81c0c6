// Several divisions at once, each correctly rounded.
//
// An NVIDIA GPU divides in software: a chain of dependent instructions, and then a branch for
// extreme operands. No chain can start before the last one's branch. Here the chains overlap, share
// the reciprocal of a common divisor, and have one branch between them.
#pragma once

#include "shoal/core/divisor.h"

namespace shoal::fuse {

// Newton's method for the reciprocal, and a correction of the quotient by its exact remainder.
template <class S>
SHOAL_INLINE S usual_quotient(S a, S b) {
  S reciprocal = SafeRangeDivisor<S>::estimate_reciprocal(b);
  if constexpr (sizeof(S) == 8) {
    // From a power of two, the steps would not round up for a divisor whose bits are all ones.
    reciprocal = bit_cast<S>(bit_cast<Int64>(reciprocal) | 1);
    const S error = fma(-b, reciprocal, S(1));
    reciprocal = fma(fma(error, error, error), reciprocal, reciprocal);
  }
  reciprocal = fma(fma(-b, reciprocal, S(1)), reciprocal, reciprocal);
  const S rough = a * reciprocal;
  return copy_sign(fma(fma(-b, rough, a), reciprocal, rough), rough);
}

// Ordered as the sizes of the numbers are, and quicker to compare than a double.
template <class S>
SHOAL_INLINE float leading_word(S x) {
  const auto word = bit_cast<typename Format<S>::Bits>(x) >> (8 * sizeof(S) - 32);
  return abs(bit_cast<float>(static_cast<int>(word)));
}

// Whether no step underflowed. An overflow, an infinity or a zero divisor has given NaN.
template <class S>
SHOAL_INLINE bool is_usual(S a, S b, S quotient) {
  const S smallest = sizeof(S) == 4 ? S(0x1p-100) : S(0x1p-960);
  const float least = a == S(0) ? 0 : leading_word(smallest);
  const bool has_reciprocal = leading_word(b) <= leading_word(1 / smallest);
  return (leading_word(a) >= least) & (leading_word(quotient) >= least) & has_reciprocal;
}

// Replaces `count` numerators, which their divisors follow. One call keeps the usual path short.
template <class S>
SHOAL_NO_INLINE void divide_any(S* operands, int count) {
  SHOAL_NO_UNROLL
  for (int i = 0; i < count; ++i) operands[i] /= operands[count + i];
}

template <class S, int kCount>
struct Quotients {
  S each[kCount];
};

template <class S, int kCount>
SHOAL_INLINE Quotients<S, kCount> divide_each(const S (&a)[kCount], const S (&b)[kCount]) {
  Quotients<S, kCount> quotients;
#ifdef __HIP__
  // AMD's division has no branch.
  SHOAL_UNROLL
  for (int i = 0; i < kCount; ++i) quotients.each[i] = a[i] / b[i];
#else
  bool are_usual = true;
  SHOAL_UNROLL
  for (int i = 0; i < kCount; ++i) {
    quotients.each[i] = usual_quotient(a[i], b[i]);
    are_usual &= is_usual(a[i], b[i], quotients.each[i]);
  }
  if (!are_usual) [[unlikely]] {
    S operands[2 * kCount];
    SHOAL_UNROLL
    for (int i = 0; i < 2 * kCount; ++i) operands[i] = i < kCount ? a[i] : b[i - kCount];
    divide_any(operands, kCount);
    SHOAL_UNROLL
    for (int i = 0; i < kCount; ++i) quotients.each[i] = operands[i];
  }
#endif
  return quotients;
}

}  // namespace shoal::fuse
