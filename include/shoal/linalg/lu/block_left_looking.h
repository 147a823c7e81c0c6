// The LU factorization in strips of columns. See left_looking.h.
#pragma once

#include "shoal/linalg/blocked/left_looking.h"
#include "shoal/linalg/lu/block.h"
#include "shoal/scope/block/transfer.h"

namespace shoal::block {

// Calls `visit(row, column)` for a strip's chunks, as they lie in rows that are `kStride` apart.
template <int kThreads, int kStride, class T, int M, int N, int kWidth, class Visit>
SHOAL_INLINE void for_each_strip_chunk(Pivoted<T, M, N, kWidth> strip, Visit visit) {
  for_each_chunk<kThreads, T, M, kWidth, kStride>([&](int i, int offset) {
    const int j = strip.first_column + offset;
    if (N % kWidth == 0 || j < N) visit(i, j);
  });
}

template <int kThreads, int kPanel, class T, int M, int N, int kWidth>
SHOAL_INLINE void update_strip(Pivoted<T, M, N> lu, Pivoted<T, M, N, kWidth> strip) {
  const auto fetch = [&](int first, T* band) {
    constexpr unsigned kLength = kTileColumns<T>;
    for_each_index<kThreads>((M - first) * (kPanel / kLength), [&](unsigned chunk) {
      const int i = first + static_cast<int>(chunk * kLength / kPanel);
      const int offset = static_cast<int>(chunk * kLength % kPanel);
      start_chunk<kPanel>(band + i * kPanel + offset, lu.at(i, first + offset));
    });
  };
  const int begin = strip.first_column;
  const auto take_out = [&](int first, const T* band) {
    const Dense<T, kPanel> l{band, first};
    finish_upper_rows<kThreads, kPanel>(l, strip, first, begin);
    update_columns<kThreads, 0, kUnitLower, kPanel>(l, strip, first, begin, N);
  };
  take_out_earlier_panels<decltype(strip), padded(M), kPanel>(smaller(begin, M), fetch, take_out);
}

// Leaves the factors of `array` in `lu`, as `lu_factor` would.
template <int kThreads, int kPanel, int kWidth, class T, int M, int N>
SHOAL_INLINE void lu_factor_in_strips(const T* array, Pivoted<T, M, N> lu, int* pivots) {
  using Piece = Chunk<T, kTileColumns<T>>;
  reset_order<kThreads>(lu);
  SHOAL_NO_UNROLL
  for (int begin = 0; begin < N; begin += kWidth) {
    const Pivoted<T, M, N, kWidth> strip{static_cast<T*>(dynamic_memory()), lu.order, begin};
    for_each_strip_chunk<kThreads, N>(
        strip, [&](int i, int j) { start_chunk<N>(strip.unmoved(i, j), array + i * N + j); });
    update_strip<kThreads, kPanel>(lu, strip);
    if (begin < M) lu_factor<kThreads, kPanel>(strip, pivots);
    for_each_strip_chunk<kThreads, kWidth>(strip, [&](int i, int j) {
      *reinterpret_cast<Piece*>(lu.unmoved(i, j)) = *reinterpret_cast<Piece*>(strip.unmoved(i, j));
    });
    sync();
  }
}

}  // namespace shoal::block
