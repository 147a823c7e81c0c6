// The second half of a solve by a group of lanes: from factors in a tile to solutions.
#pragma once

#include "shoal/blas/trsm/group.h"
#include "shoal/blas/trsm/group_by_column.h"
#include "shoal/scope/view.h"

namespace shoal::group {

// Stands for the order of the rows, in a factorization that has no pivots.
struct InOrder {
  static SHOAL_INLINE int source(int position) { return position; }
};

// Overwrites one right-hand side, which is dealt out to the lanes like the matrix's rows.
template <Trsms kTrsms, class T, int N, int kLanes, class Order>
SHOAL_INLINE void solve_vector(Tile<T, N, N, kLanes>& factors, Order& positions, T* vector) {
  using Slot = Slots<N, kLanes>;
  constexpr bool kIsPivoted = !kIsSame<Order, InOrder>;
  constexpr bool kPermutesLast = kIsPivoted && is_transposed(kTrsms.trsm[0].transpose);
  T x[Slot::kCount];
  const auto in_order = [](int s) { return Slot::row(s); };
  const auto read = [&](auto place) {
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) x[s] = Slot::exists(s) ? vector[place(s)] : T(0);
  };
  const auto write = [&](auto place) {
    wave::sync();
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) {
      if (Slot::exists(s)) vector[place(s)] = x[s];
    }
    wave::sync();
  };

  read(in_order);
  if constexpr (kIsPivoted && !kPermutesLast) {
    write([&](int s) { return positions[s]; });
    read(in_order);
  } else {
    wave::sync();  // for the factors
  }
  substitute<kTrsms.trsm[0]>(factors, x);
  if constexpr (kTrsms.count == 2) substitute<kTrsms.trsm[1]>(factors, x);
  if constexpr (kPermutesLast) {
    write(in_order);
    read([&](int s) { return positions[s]; });
  }
  write(in_order);
}

// One right-hand side for the calling lane, whose entries are `stride` apart if it is a column.
template <Trsms kTrsms, Layout kLayout, int kPanel, template <class, int, int, int> class Square,
          class T, int N, int kLanes>
SHOAL_INLINE void solve_column(Square<T, N, N, kLanes>& factors, auto& order, const T* given,
                               T* solution, Int64 stride) {
  constexpr bool kPermutesLast = is_transposed(kTrsms.trsm[0].transpose);
  const auto row = [&](int i, bool is_permuted) {
    return (is_permuted ? order.source(i) : i) * stride;
  };
  T values[N];
  if constexpr (kLayout == Layout::kRows) {
    load_vector<N>(given, values);
  } else {
    SHOAL_UNROLL
    for (int i = 0; i < N; ++i) values[i] = given[row(i, !kPermutesLast)];
  }
  substitute_column<kTrsms.trsm[0], kPanel>(factors, values);
  if constexpr (kTrsms.count == 2) substitute_column<kTrsms.trsm[1], kPanel>(factors, values);
  if constexpr (kLayout == Layout::kRows) {
    store_vector<N>(solution, values);
  } else {
    SHOAL_UNROLL
    for (int i = 0; i < N; ++i) solution[row(i, kPermutesLast)] = values[i];
  }
}

// Any number of right-hand sides. Each lane takes whole ones, so a group reads and writes rows
// of b in place, and all of its lanes read the same entry of the factors at once.
template <Trsms kTrsms, Layout kLayout, int kPanel, template <class, int, int, int> class Square,
          class T, int N, int kLanes, class Order>
SHOAL_INLINE void solve_columns(Square<T, N, N, kLanes>& factors, Order& order, auto b, auto x) {
  static_assert(kLayout == Layout::kColumns || kIsSame<Order, InOrder>);
  if constexpr (kIsSame<Order, InOrder>) wave::sync();  // for the factors
  const Int64 count = count_sides(b, kLayout);
  SHOAL_NO_UNROLL
  for (Int64 start = 0; start < count; start += kLanes) {
    const Int64 column = start + Group<kLanes>::lane();
    if (b.exists() && column < count) {
      const Int64 offset = column * (kLayout == Layout::kRows ? N : 1);
      solve_column<kTrsms, kLayout, kPanel>(factors, order, b.own() + offset, x.own() + offset,
                                            b.stride);
    }
    // Without a barrier the compiler would keep all the factors in registers across the loop.
    wave::sync();
  }
}

}  // namespace shoal::group
