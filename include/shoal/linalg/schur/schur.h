// The Schur decomposition, as by gees, and as geev begins.
#pragma once

#include "shoal/linalg/schur/balance.h"
#include "shoal/linalg/schur/francis.h"
#include "shoal/linalg/schur/hessenberg.h"

namespace shoal::team {

// Takes the matrix in t. If it `may_scale` rows and columns, z is not unitary: a = z t z^-1.
template <class Team, class V>
SHOAL_ONE_COPY void schur(SchurScratch<V> scratch, bool may_scale) {
  balance<Team>(scratch, may_scale);
  reduce_to_hessenberg<Team>(scratch);
  if (scratch.has_vectors) undo_balancing<Team>(scratch);
  if (scratch.n > 2) iterate_francis<Team>(scratch);
  standardise_blocks<Team>(scratch);
}

}  // namespace shoal::team
