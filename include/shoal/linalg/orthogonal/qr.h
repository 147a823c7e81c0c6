// QR by Householder reflections: geqrf, ungqr and unm2r.
#pragma once

#include "shoal/blas/householder.h"
#include "shoal/linalg/orthogonal/held_columns.h"
#include "shoal/linalg/orthogonal/scaling.h"

namespace shoal::team {

template <class Team>
constexpr Job kQrJob = kSizedJob<Team, Method::kQr>;

template <class Team, class V>
concept HoldsColumns = Team::kMayHold && kQrJob<Team>.held_bytes(Team::kLanes, sizeof(V)) > 0;

template <class Team, class V, int kColumns>
using Held = HeldColumns<Team, V, kQrJob<Team>.held_layout(Team::kLanes, sizeof(V)), kColumns>;

// geqrf. Leaves R's diagonal in `diagonals().d`, the rest of it above that of `a`, and the
// reflectors below.
template <class Team, class V>
SHOAL_ONE_COPY void triangularise(Scratch<V> scratch) {
  if constexpr (HoldsColumns<Team, V>) {
    Held<Team, V, kQrJob<Team>.n>(scratch).triangularise();
  } else {
    const Job job = scratch.job;
    normalise<Team>(scratch);
    SHOAL_NO_UNROLL
    for (int k = 0; k < job.rank(); ++k) {
      const Matrix<V> a = scratch.a();
      const int end = end_of_panel<Team>(k, job.rank(), job.n);
      clear_column<Team>(a.from(k, k), job.m - k, end - k, scratch.taus()[k],
                         scratch.diagonals().d[k]);
      if constexpr (HasPanels<Team>) {
        if (const int first = end - Team::kPanel; k + 1 == end && end < job.n) {
          reflect_by_panel<Team, true>(a.from(first, first), scratch.taus() + first,
                                       a.from(first, end), job.m - first, job.n - end);
        }
      }
    }
  }
}

// ungqr. Overwrites the reflectors with Q.
template <class Team, class V>
SHOAL_INLINE void form_q(Scratch<V> scratch) {
  if constexpr (HoldsColumns<Team, V>) {
    Held<Team, V, kQrJob<Team>.factor_columns()>(scratch).multiply_reflections();
  } else {
    const Job job = scratch.job;
    multiply_reflections<Team>(scratch.a(), scratch.taus(), job.rank(), scratch.a(), job.m,
                               job.factor_columns());
  }
}

template <class V>
SHOAL_INLINE V triangle_entry(Scratch<V> scratch, int i, int j) {
  return (i == j ? V(scratch.diagonals().d[i]) : scratch.a()(i, j)) * scratch.scale();
}

template <class V>
SHOAL_INLINE void store_triangle(Scratch<V> scratch, auto r) {
  r.store(scratch,
          [](Scratch<V> each, int i, int j) { return i > j ? V(0) : triangle_entry(each, i, j); });
}

// unm2r. Applies Q or Q^H to the right-hand sides in `second`.
template <class Team, class V>
SHOAL_INLINE void apply_reflectors(Scratch<V> scratch) {
  const Job job = scratch.job;
  const bool is_adjoint = is_transposed(job.options.transpose);
  SHOAL_NO_UNROLL
  for (int step = 0; step < job.rank(); ++step) {
    const int k = is_adjoint ? step : job.rank() - 1 - step;
    const V tau = scratch.taus()[k];
    reflect<Team>(scratch.a().from(k, k), is_adjoint ? conj(tau) : tau, scratch.second().from(k, 0),
                  job.m - k, job.rhs_block);
  }
}

}  // namespace shoal::team
