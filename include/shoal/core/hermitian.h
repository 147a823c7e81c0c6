// The entries of a Hermitian matrix, whoever holds it.
#pragma once

#include "shoal/core/options.h"

namespace shoal {

// An entry below the diagonal, from what is stored there and at its mirror image.
template <class V>
SHOAL_INLINE V hermitian_entry(Uplo uplo, V below, V above) {
  if (uplo == Uplo::kLower) return below;
  if (uplo == Uplo::kUpper) return conj(above);
  // Halving first cannot overflow.
  const RealOf<V> half(0.5F);
  return below * half + conj(above) * half;
}

}  // namespace shoal
