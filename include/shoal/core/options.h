// The variants of a solve, named as in BLAS.
#pragma once

#include "shoal/core/complex.h"

namespace shoal {

enum class Triangle : unsigned char { kLower, kUpper };
enum class Diagonal : unsigned char { kUnit, kStored };

// The values are those of SciPy's `trans`.
enum class Transpose : unsigned char { kNone = 0, kPlain = 1, kConjugate = 2 };

// An entry of a matrix, as it stands in op(matrix).
template <Transpose kTranspose, class V>
SHOAL_INLINE V oriented(V entry) {
  return kTranspose == Transpose::kConjugate ? conj(entry) : entry;
}

}  // namespace shoal
