// The operations of QR, on one item. Each takes a team::Context, and then views in the order of its
// signature.
#pragma once

#include "shoal/linalg/orthogonal/qr.h"

namespace shoal::operations {

// geqrf and ungqr
struct Qr : team::Orthogonal<team::Method::kQr, true> {
  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto a, auto q, auto r) {
    team::factor_and_store<Team>(scratch_of(context), a, r);
    team::store_q<Team>(scratch_of(context), q);
  }
};

struct QrTriangle : team::Orthogonal<team::Method::kQr, false> {
  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto a, auto r) {
    team::factor_and_store<Team>(scratch_of(context), a, r);
  }
};

// geqrf
struct QrReflectors : team::Orthogonal<team::Method::kQr, false> {
  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto a, auto packed, auto taus) {
    const auto scratch = load(context, a);
    team::triangularise<Team>(scratch);
    packed.store(scratch, [](auto each, int i, int j) {
      const V x = each.a()(i, j);
      return i > j ? x * each.unit() : team::triangle_entry(each, x, i, j);
    });
    taus.store(scratch, [](auto each, int, int j) { return each.taus()[j] * each.unit(); });
  }
};

// unmqr
struct ApplyReflectors : team::Orthogonal<team::Method::kApplyReflectors, false> {
  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto packed, auto taus, auto b,
                               auto x) {
    const auto scratch = load(context, packed);
    taus.load(team::Matrix<V>{scratch.taus(), 0, 1});
    team::for_each<Team>(0, scratch.job.rank(), [&](int k) { scratch.a()(k, k) = V(1); });
    const int width = scratch.job.rhs_block;
    SHOAL_NO_UNROLL
    for (Int64 next = 0; next < b.columns; next += width) {
      // The last block may overlap the one before, and write the same results again.
      const Int64 first = next + width < b.columns ? next : b.columns - width;
      some_sides(b, Layout::kColumns, first, width).load(scratch.second());
      team::apply_reflectors<Team>(scratch);
      some_sides(x, Layout::kColumns, first, width).store(scratch, [](auto each, int i, int j) {
        return each.second()(i, j);
      });
    }
  }
};

}  // namespace shoal::operations
