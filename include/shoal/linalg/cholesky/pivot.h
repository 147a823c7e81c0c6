// One step on the diagonal of a Cholesky factorization, whoever holds the matrix.
#pragma once

#include "shoal/core/real.h"

namespace shoal {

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
