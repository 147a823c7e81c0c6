// Every solve is one or two substitutions with triangles of the same array.
#pragma once

#include "shoal/core/options.h"

namespace shoal {

// Applies op(T)^-1, for one triangle T.
struct Sweep {
  Triangle triangle;
  Diagonal diagonal;
  Transpose transpose;

  SHOAL_INLINE constexpr bool is_forward() const {
    return (triangle == Triangle::kLower) != is_transposed(transpose);
  }
};

struct Sweeps {
  int count;
  Sweep sweep[2];
};

SHOAL_INLINE constexpr Sweeps triangular_sweeps(Options options) {
  return {1, {{options.triangle, options.diagonal, options.transpose}, {}}};
}

// op(L U)^-1
SHOAL_INLINE constexpr Sweeps lu_sweeps(Transpose op) {
  const Sweep lower{Triangle::kLower, Diagonal::kUnit, op};
  const Sweep upper{Triangle::kUpper, Diagonal::kStored, op};
  return is_transposed(op) ? Sweeps{2, {upper, lower}} : Sweeps{2, {lower, upper}};
}

// (L L^H)^-1 or (U^H U)^-1
SHOAL_INLINE constexpr Sweeps cholesky_sweeps(Triangle factor) {
  const Sweep plain{factor, Diagonal::kStored, Transpose::kNone};
  const Sweep adjoint{factor, Diagonal::kStored, Transpose::kConjugate};
  return factor == Triangle::kLower ? Sweeps{2, {plain, adjoint}} : Sweeps{2, {adjoint, plain}};
}

}  // namespace shoal
