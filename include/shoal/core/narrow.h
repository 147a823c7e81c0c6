// JAX's 16-bit floating-point types. They are for storage: arithmetic on them is done in `float`.
#pragma once

#include "shoal/core/config.h"

namespace shoal {

namespace op {

// Both round to the nearest, and ties to even. The first is a template so that a compiler without
// `_Float16` fails only where it is used.
template <class Native>
struct Binary16 {
  static SHOAL_INLINE float widen(unsigned short bits) {
#ifdef __CUDA_ARCH__
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
    return wide;
#else
    return static_cast<float>(bit_cast<Native>(bits));
#endif
  }

  static SHOAL_INLINE unsigned short round(float wide) {
#ifdef __CUDA_ARCH__
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(wide));
    return bits;
#else
    return bit_cast<unsigned short>(static_cast<Native>(wide));
#endif
  }
};

struct Brain16 {
  static SHOAL_INLINE float widen(unsigned short bits) {
    return bit_cast<float>(static_cast<unsigned>(bits) << 16);
  }

  static SHOAL_INLINE unsigned short round(float wide) {
#if __CUDA_ARCH__ >= 800
    unsigned short bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(wide));
    return bits;
#else
    const auto bits = bit_cast<unsigned>(wide);
    const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
    const unsigned rounded = is_nan ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16 & 1U);
    return static_cast<unsigned short>(rounded >> 16);
#endif
  }
};

template <class Encoding>
class Narrow {
 public:
  Narrow() = default;
  // NOLINTBEGIN(misc-explicit-constructor): code written for `float` must compile as it is.
  SHOAL_INLINE Narrow(float wide) : bits_(Encoding::round(wide)) {}
  SHOAL_INLINE operator float() const { return Encoding::widen(bits_); }
  // NOLINTEND(misc-explicit-constructor)

  SHOAL_INLINE Narrow& operator+=(float x) { return *this = *this + x; }
  SHOAL_INLINE Narrow& operator-=(float x) { return *this = *this - x; }
  SHOAL_INLINE Narrow& operator*=(float x) { return *this = *this * x; }
  SHOAL_INLINE Narrow& operator/=(float x) { return *this = *this / x; }

 private:
  unsigned short bits_;
};

}  // namespace op

#ifdef __FLT16_MAX__
using Float16 = op::Narrow<op::Binary16<_Float16>>;
#else
using Float16 = op::Narrow<op::Binary16<void>>;
#endif
using BFloat16 = op::Narrow<op::Brain16>;

}  // namespace shoal
