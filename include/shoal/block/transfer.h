// Moves a matrix between its array and the block's copy.
#pragma once

#include "shoal/block/matrix.h"

namespace shoal::block {

// Shares out the chunks of an M x N array, and calls `visit(row, first_column)` for each.
template <int kThreads, class T, int M, int N, class Visit>
SHOAL_INLINE void for_each_chunk(Visit visit) {
  constexpr unsigned kLength = kChunkLength<T, N>;
  constexpr unsigned kPerRow = N / kLength;
  for_each_index<kThreads>(M * kPerRow, [&](unsigned chunk) {
    visit(static_cast<int>(chunk / kPerRow), static_cast<int>(chunk % kPerRow * kLength));
  });
}

// Copies at least `part` of the array, and waits for the whole block.
template <int kThreads, bool kIsOnChip, class T, int M, int N>
SHOAL_INLINE void load_matrix(const T* array, Padded<T, M, N> a, Source part) {
  constexpr int kLength = kChunkLength<T, N>;
  using Piece = Chunk<T, kLength>;
  for_each_chunk<kThreads, T, M, N>([&](int i, int j) {
    if (part == Source::kLower ? j > i : part == Source::kUpper && j + kLength <= i) return;
    auto* target = reinterpret_cast<Piece*>(a.row(i) + j);
    const auto* source = reinterpret_cast<const Piece*>(array + i * N + j);
    if constexpr (kIsOnChip) {
      wave::start_copy(target, source);
    } else {
      *target = *source;
    }
  });
  if constexpr (kIsOnChip) wave::finish_copies();
  sync();
}

// Writes `entry(i, j)` to each place of an M x N array.
template <int kThreads, int M, int N, class T, class Entry>
SHOAL_INLINE void store_entries(T* array, Entry entry) {
  for_each_index<kThreads>(M * N, [&](unsigned place) {
    array[place] = entry(static_cast<int>(place / N), static_cast<int>(place % N));
  });
}

template <int kThreads, class T, int M, int N>
SHOAL_INLINE void store_matrix(Pivoted<T, M, N> a, T* array) {
  using Piece = Chunk<T, kChunkLength<T, N>>;
  for_each_chunk<kThreads, T, M, N>([&](int i, int j) {
    *reinterpret_cast<Piece*>(array + i * N + j) = *reinterpret_cast<const Piece*>(a.row(i) + j);
  });
}

}  // namespace shoal::block
