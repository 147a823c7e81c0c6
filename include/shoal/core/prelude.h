// The types in which a user's kernel gets its arrays and attributes.
#pragma once

#include "shoal/core/complex_operators.h"
#include "shoal/core/narrow.h"

#ifdef SHOAL_ON_GPU
// A run-time compiler has no <stdint.h>, though some versions of hipRTC define a part of it.
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
#ifdef __HIP__
using int64_t = long long;
using uint64_t = unsigned long long;
#else
using int64_t = long;
using uint64_t = unsigned long;
#endif
#else
#include <stdint.h>  // NOLINT(modernize-deprecated-headers): the names must be global, as on a GPU.
#endif
