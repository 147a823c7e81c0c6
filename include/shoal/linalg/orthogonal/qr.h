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

// Lanes that hold adjacent columns can reach an array's rows together, so they need no copy of it.
template <class Team, class V>
concept MovesColumns = HoldsColumns<Team, V> && Team::kLanes > 1;

template <class Team, class V, int kColumns>
using Held = HeldColumns<Team, V, kQrJob<Team>.held_layout(Team::kLanes, sizeof(V)), kColumns>;

// geqrf. Leaves R's diagonal in `diagonals().d`, the rest of it above that of `a`, and the
// reflectors below.
template <class Team, class V>
SHOAL_ONE_COPY void triangularise(Scratch<V> scratch) {
  if constexpr (HoldsColumns<Team, V>) {
    Held<Team, V, kQrJob<Team>.n> held(scratch);
    held.triangularise(scratch.a());
    if constexpr (Team::kLanes > 1) held.take_reflectors();
    held.store();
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
  requires(!MovesColumns<Team, V>)
SHOAL_INLINE void form_q(Scratch<V> scratch) {
  if constexpr (HoldsColumns<Team, V>) {
    Held<Team, V, kQrJob<Team>.factor_columns()> held(scratch);
    held.multiply_reflections();
    held.store();
  } else {
    const Job job = scratch.job;
    multiply_reflections<Team>(scratch.a(), scratch.taus(), job.rank(), scratch.a(), job.m,
                               job.factor_columns());
  }
}

// A team past the batch's end gets the first item of its wave.
template <class Array>
SHOAL_INLINE auto own_matrix(Array array) {
  return Matrix{array.exists() ? array.own() : array.data, static_cast<int>(array.stride), 1};
}

// Of R, from the entry x that the reflections left there.
template <class V>
SHOAL_INLINE V triangle_entry(Scratch<V> scratch, V x, int i, int j) {
  const RealOf<V> diagonal = scratch.diagonals().d[min(j, scratch.job.rank() - 1)];
  return i > j ? V(0) : (i == j ? V(diagonal) : x) * scratch.scale();
}

// Factors the array `a`, and stores R.
template <class Team, class V>
SHOAL_INLINE void factor_and_store(Scratch<V> scratch, auto a, auto r) {
  if constexpr (MovesColumns<Team, V>) {
    Held<Team, V, kQrJob<Team>.n> held(scratch);
    held.triangularise(own_matrix(a));
    if (r.exists()) {
      held.store(own_matrix(r), static_cast<int>(r.rows),
                 [&](V x, int i, int j) { return triangle_entry(scratch, x, i, j); });
    }
    Team::sync();
  } else {
    a.load(scratch.a());
    triangularise<Team>(scratch);
    r.store(scratch, [](Scratch<V> each, int i, int j) {
      return triangle_entry(each, each.a()(i, j), i, j);
    });
  }
}

// After `factor_and_store`.
template <class Team, class V>
SHOAL_INLINE void store_q(Scratch<V> scratch, auto q) {
  if constexpr (MovesColumns<Team, V>) {
    Held<Team, V, kQrJob<Team>.factor_columns()> held(scratch);
    held.multiply_reflections();
    if (q.exists()) {
      held.store(own_matrix(q), scratch.job.m,
                 [unit = scratch.unit()](V x, int, int) { return x * unit; });
    }
    Team::sync();
  } else {
    form_q<Team>(scratch);
    q.store(scratch, [](Scratch<V> each, int i, int j) { return each.a()(i, j) * each.unit(); });
  }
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
