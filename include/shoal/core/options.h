// The variants of a solve, named as in BLAS.
#pragma once

namespace shoal {

enum class Triangle : unsigned char { kLower, kUpper };
enum class Diagonal : unsigned char { kUnit, kStored };

// The values are those of SciPy's `trans`.
enum class Transpose : unsigned char { kNone = 0, kPlain = 1, kConjugate = 2 };

}  // namespace shoal
