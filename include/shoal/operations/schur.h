// The general eigenproblem, on one item. The arguments are as in qr.h.
//
// Adding zero to a result removes a zero's sign, which is all that the steps of another matrix can
// change.
#pragma once

#include "shoal/linalg/schur/eigenvectors.h"
#include "shoal/linalg/schur/schur.h"

namespace shoal::operations {

template <bool kHasVectors>
struct BySchurForm {
  static SHOAL_INLINE constexpr team::Footprint footprint(Spec spec, bool /*is_complex*/) {
    return team::SchurScratch<float>{spec.n, kHasVectors, nullptr, nullptr}.footprint();
  }

  template <class Team, class V>
  static SHOAL_INLINE team::SchurScratch<V> decompose(team::Context<Team, V> context, auto a,
                                                      bool may_scale) {
    const team::SchurScratch<V> scratch{context.spec.n, kHasVectors, context.matrices,
                                        context.vectors};
    a.load(scratch.t());
    team::schur<Team>(scratch, may_scale);
    return scratch;
  }

  template <class V>
  static SHOAL_INLINE void store_values(team::SchurScratch<V> scratch, auto values) {
    values.store(scratch, [](team::SchurScratch<V> each, int, int j) {
      return add_scaled(Complex<RealOf<V>>(0), each.eigenvalue(j), each.scale());
    });
  }
};

// gees
struct Schur : BySchurForm<true> {
  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto a, auto t, auto z) {
    const auto scratch = decompose(context, a, /*may_scale=*/false);
    t.store(scratch,
            [](auto each, int i, int j) { return add_scaled(V(0), each.t()(i, j), each.scale()); });
    z.store(scratch,
            [](auto each, int i, int j) { return add_scaled(V(0), each.z()(i, j), each.unit()); });
  }
};

// geev
struct Eig : BySchurForm<true> {
  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto a, auto values, auto vectors) {
    const auto scratch = decompose(context, a, /*may_scale=*/true);
    store_values(scratch, values);
    team::find_eigenvectors<Team>(scratch);
    vectors.store(scratch,
                  [](auto each, int i, int j) { return team::eigenvector_entry(each, i, j); });
  }
};

struct Eigvals : BySchurForm<false> {
  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto a, auto values) {
    store_values(decompose(context, a, /*may_scale=*/true), values);
  }
};

}  // namespace shoal::operations
