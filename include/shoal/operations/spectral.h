// The Hermitian eigenproblem and the SVD, on one item. Their arguments are as in qr.h.
#pragma once

#include "shoal/linalg/orthogonal/eigh.h"
#include "shoal/linalg/orthogonal/svd.h"

namespace shoal::operations {

// heev
struct Eigh : team::Orthogonal<team::Method::kEigh, true> {
  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto a, auto values, auto vectors) {
    const auto scratch = load(context, a);
    team::eigh<Team>(scratch);
    team::store_values(scratch, values);
    vectors.store(scratch,
                  [](auto each, int i, int j) { return team::sorted_entry(each, each.a(), i, j); });
  }
};

struct Eigvalsh : team::Orthogonal<team::Method::kEigh, false> {
  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto a, auto values) {
    const auto scratch = load(context, a);
    team::eigh<Team, !team::IsSized<Team>>(scratch);
    team::store_values(scratch, values);
  }
};

// gesvd
struct Svd : team::Orthogonal<team::Method::kSvd, true> {
  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto a, auto u, auto values,
                               auto vh) {
    const auto scratch = load(context, a);
    team::svd<Team>(scratch);
    team::store_values(scratch, values);
    u.store(scratch,
            [](auto each, int i, int j) { return team::sorted_entry(each, each.left(), i, j); });
    vh.store(scratch,
             [](auto each, int i, int j) { return team::sorted_entry(each, each.right(), j, i); });
  }
};

struct Svdvals : team::Orthogonal<team::Method::kSvd, false> {
  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto a, auto values) {
    const auto scratch = load(context, a);
    team::svd<Team, !team::IsSized<Team>>(scratch);
    team::store_values(scratch, values);
  }
};

}  // namespace shoal::operations
