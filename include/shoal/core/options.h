// The variants of an operation, named as in BLAS. Stored programs hold their values.
#pragma once

#include "shoal/core/complex.h"

namespace shoal {

enum class Triangle : unsigned char { kLower = 0, kUpper = 1 };
enum class Diagonal : unsigned char { kStored = 0, kUnit = 1 };

// The first three are SciPy's `trans`.
enum class Transpose : unsigned char { kNone = 0, kPlain = 1, kConjugate = 2, kConjugateOnly = 3 };

// Where a Hermitian matrix is read from.
enum class Uplo : unsigned char { kLower = 0, kUpper = 1, kMeanOfBoth = 2 };

// Whether right-hand sides and solutions are the columns or the rows of their array.
enum class Layout : unsigned char { kColumns = 0, kRows = 1 };

// Whether a unitary factor is square, or has only as many vectors as the matrix has rank at most.
enum class Extent : unsigned char { kThin = 0, kFull = 1 };

struct Options {
  Transpose transpose = Transpose::kNone;
  Triangle triangle = Triangle::kLower;
  Diagonal diagonal = Diagonal::kStored;
  Uplo uplo = Uplo::kLower;
  Layout layout = Layout::kColumns;
  Extent extent = Extent::kThin;
  // Whether a product's factors are stored transposed.
  Transpose left = Transpose::kNone;
  Transpose right = Transpose::kNone;
  unsigned char subdiagonals = 0;  // of a band matrix
};

// All that an operation's code depends on: an m x n matrix, k right-hand sides, and the options.
struct Spec {
  static constexpr int kAny = -1;  // leaves k to the views

  int m;
  int n = m;
  int k = 0;
  Options options{};
  int segment = 0;    // the rows of a band matrix that should be in scratch at once
  int alignment = 1;  // in entries, of the rows or columns of a decomposition's scratch
};

SHOAL_INLINE constexpr bool is_transposed(Transpose op) {
  return op == Transpose::kPlain || op == Transpose::kConjugate;
}

SHOAL_INLINE constexpr bool is_conjugated(Transpose op) {
  return op == Transpose::kConjugate || op == Transpose::kConjugateOnly;
}

// An entry of a matrix, as it stands in op(matrix).
template <Transpose kTranspose, class V>
SHOAL_INLINE V oriented(V entry) {
  return is_conjugated(kTranspose) ? conj(entry) : entry;
}

}  // namespace shoal
