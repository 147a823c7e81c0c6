// The row order that a sequence of exchanges leaves.
#pragma once

#include "shoal/core/config.h"

namespace shoal::thread {

// Both arrays are in memory. A pivot that is out of range exchanges nothing.
SHOAL_INLINE void pivots_to_permutation(const int* pivots, int* permutation, int n) {
  for (int k = 0; k < n; ++k) permutation[k] = k;
  for (int k = 0; k < n; ++k) {
    const int other = pivots[k] >= 0 && pivots[k] < n ? pivots[k] : k;
    const int displaced = permutation[k];
    permutation[k] = permutation[other];
    permutation[other] = displaced;
  }
}

}  // namespace shoal::thread
