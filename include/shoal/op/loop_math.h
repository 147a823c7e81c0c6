// Lets GCC vectorise a user's loop that calls these, with glibc's libmvec. That rounds otherwise,
// to within four units in the last place, so only a kernel that has asked for it includes this.
#pragma once

#include <math.h>  // NOLINT(modernize-deprecated-headers): the names must be global, as on a GPU.

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)

#define SHOAL_HAS_VECTOR_FORM(name, ...)                               \
  extern "C" [[gnu::simd("notinbranch")]] decltype(::name##f) name##f; \
  extern "C" [[gnu::simd("notinbranch")]] double name(__VA_ARGS__) noexcept;

SHOAL_HAS_VECTOR_FORM(exp, double)
SHOAL_HAS_VECTOR_FORM(log, double)
SHOAL_HAS_VECTOR_FORM(sin, double)
SHOAL_HAS_VECTOR_FORM(cos, double)
SHOAL_HAS_VECTOR_FORM(pow, double, double)
#if __GLIBC_MINOR__ >= 35
SHOAL_HAS_VECTOR_FORM(exp2, double)
SHOAL_HAS_VECTOR_FORM(expm1, double)
SHOAL_HAS_VECTOR_FORM(log2, double)
SHOAL_HAS_VECTOR_FORM(log1p, double)
SHOAL_HAS_VECTOR_FORM(tan, double)
SHOAL_HAS_VECTOR_FORM(tanh, double)
SHOAL_HAS_VECTOR_FORM(erf, double)
SHOAL_HAS_VECTOR_FORM(atan2, double, double)
#endif
#undef SHOAL_HAS_VECTOR_FORM

#endif
