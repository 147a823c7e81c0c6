// larfb: several Householder reflections in the two passes over a matrix that one takes.
//
// A CPU gains by that, since a reflection has only one product for each entry that it loads. A team
// asks for it with `kPanel`, the reflections to take together, and `kFewestTrailing`, the columns
// beyond them that make it pay.
#pragma once

#include "shoal/scope/team/team.h"

namespace shoal::team {

template <class Team>
concept HasPanels = requires { Team::kPanel; };

// Of `count` reflections, number k is applied by itself to the columns before this one. The others
// get its whole panel at once.
template <class Team>
SHOAL_INLINE int end_of_panel(int k, int count, int columns) {
  if constexpr (HasPanels<Team>) {
    const int end = (k / Team::kPanel + 1) * Team::kPanel;
    if (end <= count && end + Team::kFewestTrailing <= columns) return end;
  }
  return columns;
}

// The product of the reflections whose reflectors start on the diagonal of `v`, or its adjoint.
// It is applied to a few columns, whose type X may hold several in a vector.
template <class V, int kCount, bool kIsAdjoint>
class BlockReflector {
 public:
  SHOAL_INLINE BlockReflector(Matrix<V> v, const V* taus, int rows)
      : v_(v), taus_(taus), rows_(rows) {
    for_each_row([&](int, const V* row, int count) SHOAL_INLINE_LAMBDA {
      for_each_pair<kCount>([&](int p, int q) {
        if (q < p && p < count)
          overlaps_[p][q] = add_product(overlaps_[p][q], row[q], conj(row[p]));
      });
    });
  }

  // Finds the multiple of each reflector that leaves each column. `weights` begin as zeros.
  template <class X, int kColumns>
  SHOAL_INLINE void weigh(auto load, X (&weights)[kCount][kColumns]) const {
    for_each_row([&](int i, const V* row, int count) SHOAL_INLINE_LAMBDA {
      for_each_pair<kColumns>([&](int p, int c) {
        if (p < count) weights[p][c] = add_product(weights[p][c], load(i, c), conj(row[p]));
      });
    });
    // Each reflection should have seen the columns as the ones before it left them.
    for_each_pair<kColumns>([&](int step, int c) {
      const int p = kIsAdjoint ? step : kCount - 1 - step;
      SHOAL_UNROLL_TILE
      for (int q = 0; q < kCount; ++q) {
        if (kIsAdjoint ? q >= p : q <= p) continue;
        const V overlap = kIsAdjoint ? overlaps_[p][q] : conj(overlaps_[q][p]);
        weights[p][c] = subtract_product(weights[p][c], weights[q][c], overlap);
      }
      weights[p][c] = weights[p][c] * (kIsAdjoint ? conj(taus_[p]) : taus_[p]);
    });
  }

  template <class X, int kColumns>
  SHOAL_INLINE void update(auto load, auto store, const X (&weights)[kCount][kColumns]) const {
    for_each_row([&](int i, const V* row, int count) SHOAL_INLINE_LAMBDA {
      X entries[kColumns];
      for_each_pair<kColumns>([&](int p, int c) {
        if (p == 0) entries[c] = load(i, c);
        if (p < count) entries[c] = subtract_product(entries[c], weights[p][c], row[p]);
        if (p == kCount - 1) store(i, c, entries[c]);
      });
    });
  }

 private:
  template <int kColumns>
  static SHOAL_INLINE void for_each_pair(auto visit) {
    SHOAL_UNROLL_TILE
    for (int p = 0; p < kCount; ++p) {
      SHOAL_UNROLL_TILE
      for (int c = 0; c < kColumns; ++c) visit(p, c);
    }
  }

  // Calls `visit(i, row, count)` with row i of the `count` reflectors that have begun by then.
  SHOAL_INLINE void for_each_row(auto visit) const {
    const auto take = [&](int i, int count) SHOAL_INLINE_LAMBDA {
      V row[kCount];
      for_each_pair<1>([&](int p, int) { row[p] = v_(i, p); });
      visit(i, row, count);
    };
    for_each_pair<1>([&](int i, int) { take(i, i + 1); });
    SHOAL_NO_UNROLL
    for (int i = kCount; i < rows_; ++i) take(i, kCount);
  }

  Matrix<V> v_;
  const V* taus_;
  int rows_;
  V overlaps_[kCount][kCount] = {};  // v_p^H v_q, for q < p
};

// a = Q a, or Q^H a, where Q is the product of a panel's reflections.
template <class Team, bool kIsAdjoint, class V>
SHOAL_ONE_COPY void reflect_by_panel(Matrix<V> v, const V* taus, Matrix<V> a, int rows,
                                     int columns) {
  const BlockReflector<V, Team::kPanel, kIsAdjoint> q(v, taus, rows);
  for_each_few_rows<Team>(a.transposed(), columns, [&]<int kColumns>(int, Matrix<V> x) {
    const auto load = [x](int i, int c) { return x(c, i); };
    V weights[Team::kPanel][kColumns] = {};
    q.weigh(load, weights);
    q.update(load, [x](int i, int c, V entry) { x(c, i) = entry; }, weights);
  });
}

}  // namespace shoal::team
