// Elementary functions of a Pack. On x86-64 they are glibc's libmvec, which -lm links, and are good
// to four units in the last place. Where it lacks one, each lane calls the C library.
#pragma once

#include "shoal/core/simd.h"

namespace shoal::cpu::SHOAL_ISA {

template <class S>
using FullVector = Native<S, kFullWidth<S>>;

// Applies a function of whole vectors, so that a lane gets the same bits in a pack of any width.
template <class S, int W, class... Others>
Pack<S, W> by_vectors(auto function, Pack<S, W> x, Others... others) {
  using Vector = Pack<S, kFullWidth<S>>;
  if constexpr (W == kFullWidth<S>) {
    return Vector::of(function(x.lanes, others.lanes...));
  } else {
    S results[W + kFullWidth<S>];
    for (int first = 0; first < W; first += kFullWidth<S>) {
      const auto part = [first](Pack<S, W> whole) {
        return Vector::generate([&](int lane) { return whole[(first + lane) % W]; }).lanes;
      };
      Vector::of(function(part(x), part(others)...)).store(results + first);
    }
    return Pack<S, W>::load(results);
  }
}

// The prefixes of the vector function ABI, for float and for double.
#ifdef __AVX512F__
#define SHOAL_FLOAT_ABI "_ZGVeN16"
#define SHOAL_DOUBLE_ABI "_ZGVeN8"
#elif defined(__AVX2__)
#define SHOAL_FLOAT_ABI "_ZGVdN8"
#define SHOAL_DOUBLE_ABI "_ZGVdN4"
#else
#define SHOAL_FLOAT_ABI "_ZGVbN4"
#define SHOAL_DOUBLE_ABI "_ZGVbN2"
#endif

// The ABI has a "v" for each argument.
#define SHOAL_ARGUMENTS_v(S) FullVector<S>
#define SHOAL_ARGUMENTS_vv(S) FullVector<S>, FullVector<S>

#define SHOAL_FROM_LIBMVEC(name, arguments)                                               \
  [[gnu::const]] FullVector<float> vector_##name(SHOAL_ARGUMENTS_##arguments(             \
      float)) noexcept __asm__(SHOAL_FLOAT_ABI #arguments "_" #name "f");                 \
  [[gnu::const]] FullVector<double> vector_##name(SHOAL_ARGUMENTS_##arguments(            \
      double)) noexcept __asm__(SHOAL_DOUBLE_ABI #arguments "_" #name);                   \
  template <class S, int W, class... Others>                                              \
  Pack<S, W> name(Pack<S, W> x, Others... others) {                                       \
    return by_vectors([](auto... each) { return vector_##name(each...); }, x, others...); \
  }

#define SHOAL_FROM_LANES(name, arguments)                             \
  template <class S, int W, class... Others>                          \
  [[gnu::noinline]] Pack<S, W> name(Pack<S, W> x, Others... others) { \
    return Pack<S, W>::generate([&](int i) {                          \
      if constexpr (sizeof(S) == 4)                                   \
        return __builtin_##name##f(x[i], others[i]...);               \
      else                                                            \
        return __builtin_##name(x[i], others[i]...);                  \
    });                                                               \
  }

#if defined(__x86_64__) && defined(__GLIBC__)
#define SHOAL_ELEMENTARY SHOAL_FROM_LIBMVEC
#else
#define SHOAL_ELEMENTARY SHOAL_FROM_LANES
#endif

SHOAL_ELEMENTARY(exp, v)
SHOAL_ELEMENTARY(log, v)
SHOAL_ELEMENTARY(sin, v)
SHOAL_ELEMENTARY(cos, v)
SHOAL_ELEMENTARY(pow, vv)

// The rest came with glibc 2.35.
#if __GLIBC_MINOR__ < 35
#undef SHOAL_ELEMENTARY
#define SHOAL_ELEMENTARY SHOAL_FROM_LANES
#endif

SHOAL_ELEMENTARY(expm1, v)
SHOAL_ELEMENTARY(exp2, v)
SHOAL_ELEMENTARY(log1p, v)
SHOAL_ELEMENTARY(log2, v)
SHOAL_ELEMENTARY(cbrt, v)
SHOAL_ELEMENTARY(hypot, vv)
SHOAL_ELEMENTARY(tan, v)
SHOAL_ELEMENTARY(atan2, vv)
SHOAL_ELEMENTARY(tanh, v)
SHOAL_ELEMENTARY(log10, v)
SHOAL_ELEMENTARY(asin, v)
SHOAL_ELEMENTARY(acos, v)
SHOAL_ELEMENTARY(atan, v)
SHOAL_ELEMENTARY(sinh, v)
SHOAL_ELEMENTARY(cosh, v)
SHOAL_ELEMENTARY(asinh, v)
SHOAL_ELEMENTARY(acosh, v)
SHOAL_ELEMENTARY(atanh, v)
SHOAL_ELEMENTARY(erf, v)
SHOAL_ELEMENTARY(erfc, v)

}  // namespace shoal::cpu::SHOAL_ISA
