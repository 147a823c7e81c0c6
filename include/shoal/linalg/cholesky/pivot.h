// One step on the diagonal of a Cholesky factorization, whoever holds the matrix.
#pragma once

#include "shoal/core/real.h"

namespace shoal {

// One diagonal entry of a Cholesky factor. It is NaN unless the pivot is positive, and then so is
// every later one. `kIsShared` is for a GPU's threads that all wait for this step.
template <class R, bool kIsShared = false>
struct CholeskyPivot {
  R root;
  R reciprocal;  // of a square root, so it cannot overflow

  SHOAL_INLINE explicit CholeskyPivot(R pivot) {
    if constexpr (kIsShared) {
      refine(pivot, estimate_reciprocal_sqrt(pivot));
    } else {
      root = sqrt(select(pivot > R(0), pivot, not_a_number<R>()));
      reciprocal = R(1) / root;
    }
  }

  // Also updates LAPACK's `status`: 0, or the first pivot that is not positive, counted from 1.
  SHOAL_INLINE CholeskyPivot(R pivot, int k, IndexOf<R>& status) : CholeskyPivot(pivot) {
    using Index = IndexOf<R>;
    status = select(status == Index(0), select(pivot > R(0), Index(0), Index(k + 1)), status);
  }

 private:
  // A Newton step for each nearly always rounds as a root and a division would, and has neither
  // their length nor their branches. A pivot of zero gives 0 x infinity.
  SHOAL_INLINE void refine(R pivot, R estimate) {
    const R rough = pivot * estimate;
    const R refined = fma(fma(-rough, rough, pivot), R(0.5F) * estimate, rough);
    const bool is_infinite = estimate == R(0);
    root = select(is_infinite, pivot, refined);
    reciprocal = select(is_infinite, R(0), fma(fma(-refined, estimate, R(1)), estimate, estimate));
  }
};

}  // namespace shoal
