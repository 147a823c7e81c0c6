// Integer helpers.
#pragma once

#include "shoal/core/config.h"

namespace shoal {

// For a >= 0 and b > 0.
constexpr Int64 divide_up(Int64 a, Int64 b) { return (a + b - 1) / b; }

}  // namespace shoal
