// The entries and pivots of a Hermitian matrix, whoever holds it.
#pragma once

#include "shoal/core/options.h"

namespace shoal {

// An entry below the diagonal, from what is stored there and at its mirror image.
template <class V>
SHOAL_INLINE V hermitian_entry(Source source, V below, V above) {
  if (source == Source::kLower) return below;
  if (source == Source::kUpper) return conj(above);
  // Halving first cannot overflow.
  const RealOf<V> half(0.5F);
  return below * half + conj(above) * half;
}

// One diagonal entry of a Cholesky factor. It is NaN unless the pivot is positive, and then so is
// every later one.
template <class R>
struct CholeskyPivot {
  R root;
  R reciprocal;  // of a square root, so it cannot overflow

  // Updates LAPACK's `status`: 0, or the first pivot that is not positive, counted from 1.
  SHOAL_INLINE CholeskyPivot(R pivot, int k, IndexOf<R>& status) {
    using Index = IndexOf<R>;
    const auto is_positive = pivot > R(0);
    status = select(status == Index(0), select(is_positive, Index(0), Index(k + 1)), status);
    root = sqrt(select(is_positive, pivot, not_a_number<R>()));
    reciprocal = R(1) / root;
  }
};

}  // namespace shoal
