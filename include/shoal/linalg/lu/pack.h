// laswp and the steps of getrf and getri, for a SIMD value's matrices that are too large for the
// registers.
//
// Stores bound the plain steps there. These overloads delay the updates outside a panel of columns,
// and then make them all in one pass. Finite results have the same bits either way.
#pragma once

#include "shoal/core/divisor.h"
#include "shoal/linalg/inverse/row.h"
#include "shoal/linalg/lu/thread_pivoting.h"
#include "shoal/scope/team/entries.h"

namespace shoal::thread {

template <class Size>
constexpr bool kExceedsRegisters = true;
template <int N>
constexpr bool kExceedsRegisters<Fixed<N>> = N > 8;

template <class M>
concept IsLargePack = team::kIsPack<ValueOf<M>> && kExceedsRegisters<decltype(M::rows)> &&
                      kExceedsRegisters<decltype(M::columns)>;

// A square tile of this side fills about half the registers, of which AVX-512 has twice as many.
template <class V>
constexpr int kPanel = (sizeof(RealOf<V>) == 64 ? 4 : 3) - (team::kIsComplex<V> ? 1 : 0);

// Entries of a row that are exchanged together.
template <class V>
constexpr int kExchanged = team::kIsComplex<V> ? 4 : 8;

// Exchanges `length` entries of line k with those of line `other`, in chunks of `kChunk` and then
// shorter ones. A chunk of line k stays in registers while it meets all the candidates.
template <int kChunk, class V>
void exchange_lines(V* data, Int64 line_stride, auto entry_stride, auto lines, int length, int k,
                    IndexOf<V> other) {
  for (; length >= kChunk; length -= kChunk, data += kChunk * Int64{entry_stride}) {
    const auto entry = [&](int i, int c) -> V& {
      return (data + i * line_stride)[c * Int64{entry_stride}];
    };
    V held[kChunk];
    SHOAL_UNROLL_TILE
    for (int c = 0; c < kChunk; ++c) held[c] = entry(k, c);
    for_each_candidate(other, k, lines, [&](int i, auto chosen) {
      SHOAL_UNROLL_TILE
      for (int c = 0; c < kChunk; ++c) exchange_where(chosen, held[c], entry(i, c));
    });
    SHOAL_UNROLL_TILE
    for (int c = 0; c < kChunk; ++c) entry(k, c) = held[c];
  }
  if constexpr (kChunk > 1)
    exchange_lines<kChunk / 2>(data, line_stride, entry_stride, lines, length, k, other);
}

template <IsLargePack M, class Index>
void exchange_rows(M a, int k, Index other, int first = 0) {
  exchange_lines<kExchanged<ValueOf<M>>>(&a(0, first), a.stride, Fixed<1>(), a.rows,
                                         a.columns - first, k, other);
}

template <IsLargePack M, class Index>
void exchange_columns(M a, int k, Index other) {
  exchange_lines<kExchanged<ValueOf<M>>>(a.data, 1, a.stride, a.columns, a.rows, k, other);
}

// Applies the `kSteps` eliminations whose multipliers begin in column k to `kCount` columns from j.
// Their entries so far are `entry(i, c)`. With `kIsJordan`, rows above a pivot are reduced too.
template <int kSteps, int kCount, bool kIsJordan, class M>
void apply_panel(M a, int k, int j, auto entry) {
  using V = ValueOf<M>;
  V pivot_rows[kSteps][kCount];
  const auto reduce = [&](V(&x)[kCount], int i, int begin, int end) {
    SHOAL_UNROLL_TILE
    for (int step = begin; step < end; ++step) {
      const V multiplier = a(i, k + step);
      SHOAL_UNROLL_TILE
      for (int c = 0; c < kCount; ++c)
        x[c] = subtract_product(x[c], multiplier, pivot_rows[step][c]);
    }
  };
  const auto finish_row = [&](int i, int begin, int end, auto start) {
    V x[kCount];
    SHOAL_UNROLL_TILE
    for (int c = 0; c < kCount; ++c) x[c] = start(i, c);
    reduce(x, i, begin, end);
    SHOAL_UNROLL_TILE
    for (int c = 0; c < kCount; ++c) a(i, j + c) = x[c];
  };
  SHOAL_UNROLL_TILE
  for (int step = 0; step < kSteps; ++step) {
    SHOAL_UNROLL_TILE
    for (int c = 0; c < kCount; ++c) pivot_rows[step][c] = entry(k + step, c);
    reduce(pivot_rows[step], k + step, 0, step);
  }
  for (int i = 0; kIsJordan && i < k; ++i) finish_row(i, 0, kSteps, entry);
  SHOAL_UNROLL_TILE
  for (int step = 0; step < kSteps; ++step) {
    finish_row(k + step, step + 1, kIsJordan ? kSteps : 0,
               [&](int, int c) { return pivot_rows[step][c]; });
  }
  for (int i = k + kSteps; i < a.rows; ++i) finish_row(i, 0, kSteps, entry);
}

template <int kSteps, bool kIsJordan, class M>
void apply_panel(M a, int k, int begin, int end) {
  const auto apply = [&]<int kCount>(int j) {
    apply_panel<kSteps, kCount, kIsJordan>(a, k, j, [&](int i, int c) { return a(i, j + c); });
  };
  team::in_chunks<kPanel<ValueOf<M>>>(end, apply, begin);
}

// Stores step k's multipliers for the rows from `begin` to `end`, and applies them up to column
// `limit`.
template <class M>
void eliminate_in_panel(M a, int k, Divisor<ValueOf<M>> by_pivot, int begin, int end, int limit) {
  for (int i = begin; i < end; ++i) a(i, k) = by_pivot.divide(a(i, k));
  for (int j = k + 1; j < limit; ++j) {
    const auto above = a(k, j);
    for (int i = begin; i < end; ++i) a(i, j) = subtract_product(a(i, j), a(i, k), above);
  }
}

// At step k, the panel's multipliers are still needed.
template <IsLargePack M>
int first_live_column(M /*a*/, int k) {
  return k - k % kPanel<ValueOf<M>>;
}

template <IsLargePack M>
void eliminate_column(M a, int k) {
  constexpr int kSteps = kPanel<ValueOf<M>>;
  const int first = first_live_column(a, k);
  eliminate_in_panel(a, k, pivot_divisor<ZeroPivot::kKeep>(a(k, k)), k + 1, a.rows,
                     min(first + kSteps, int{a.columns}));
  if (k + 1 == first + kSteps) apply_panel<kSteps, false>(a, first, k + 1, a.columns);
}

// The steps that fill no panel are taken one at a time.
template <IsLargePack M, class V>
void eliminate_above_and_below(M a, InverseRow<V>* rows, int k) {
  const auto step = [&]<int kSteps>() {
    const int first = k - k % kSteps;
    const V pivot = a(k, k);
    rows[k] = InverseRow<V>(pivot);
    const auto by_pivot = pivot_divisor<InverseRow<V>::kZeroPivot>(pivot);
    eliminate_in_panel(a, k, by_pivot, 0, k, first + kSteps);
    eliminate_in_panel(a, k, by_pivot, k + 1, a.rows, first + kSteps);
    if (k + 1 < first + kSteps) return;
    apply_panel<kSteps, true>(a, first, 0, first);
    apply_panel<kSteps, true>(a, first, k + 1, a.columns);
    // Last, since the identity's columns take the place of the multipliers.
    apply_panel<kSteps, kSteps, true>(a, first, first,
                                      [&](int i, int c) { return V(i == first + c ? 1 : 0); });
  };
  k < a.rows - a.rows % kPanel<V> ? step.template operator()<kPanel<V>>()
                                  : step.template operator()<1>();
}

}  // namespace shoal::thread
