// Reduction to upper Hessenberg form, as by gehd2 and unghr.
#pragma once

#include "shoal/blas/householder.h"
#include "shoal/linalg/schur/scratch.h"

namespace shoal::team {

template <class Team, class V>
SHOAL_INLINE void reduce_to_hessenberg(SchurScratch<V> scratch) {
  const int n = scratch.n;
  const Matrix<V> a = scratch.t();
  SHOAL_NO_UNROLL
  for (int k = 1; k < n; ++k) {
    clear_column<Team>(a.from(k, k - 1), n - k, n - k + 1, scratch.taus()[k - 1],
                       scratch.subdiagonal()[k]);
    reflect_rows<Team>(a.from(k, k - 1), scratch.taus()[k - 1], a.from(0, k), n, n - k);
  }
  if (scratch.has_vectors) multiply_lower_reflections<Team>(a, scratch.taus(), scratch.z(), n);
  for_each<Team>(1, n, [&](int i) {
    SHOAL_UNROLL_SOME
    for (int j = 0; j < i - 1; ++j) a(i, j) = V(0);
    a(i, i - 1) = V(scratch.subdiagonal()[i]);
  });
  Team::sync();
}

}  // namespace shoal::team
