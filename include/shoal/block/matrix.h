// Views of a matrix that a whole block shares, in shared or in global memory.
#pragma once

#include "shoal/block/footprint.h"
#include "shoal/group/tile.h"

namespace shoal::block {

using group::Chunk;
using group::kChunkLength;

// `run` is a multiple of `kAlignment` values from an address that is aligned to any chunk.
template <int kAlignment, class T, int kRun>
SHOAL_INLINE void read_run(const T* run, T (&values)[kRun]) {
  constexpr int kLength = kChunkLength<T, kAlignment | kRun>;
  SHOAL_UNROLL
  for (int c = 0; c < kRun; c += kLength) {
    const Chunk<T, kLength> chunk = *reinterpret_cast<const Chunk<T, kLength>*>(run + c);
    SHOAL_UNROLL
    for (int j = 0; j < kLength; ++j) values[c + j] = chunk.value[j];
  }
}

template <int kAlignment, class T, int kRun>
SHOAL_INLINE void write_run(T* run, const T (&values)[kRun]) {
  constexpr int kLength = kChunkLength<T, kAlignment | kRun>;
  SHOAL_UNROLL
  for (int c = 0; c < kRun; c += kLength) {
    Chunk<T, kLength> chunk;
    SHOAL_UNROLL
    for (int j = 0; j < kLength; ++j) chunk.value[j] = values[c + j];
    *reinterpret_cast<Chunk<T, kLength>*>(run + c) = chunk;
  }
}

// An operand, read where it is.
template <class Type, int N>
struct Dense {
  using T = Type;
  static constexpr int kStride = N;

  const T* data;

  SHOAL_INLINE const T* row(int i) const { return data + i * N; }
};

// A copy to work on. Its padding holds anything, and nothing passes from there into the matrix.
template <class Type, int M, int N>
struct Padded {
  using T = Type;
  static constexpr int kRows = M;
  static constexpr int kColumns = N;
  static constexpr Footprint kFootprint = footprint(M, N, sizeof(T));
  static constexpr int kPaddedRows = kFootprint.rows;
  static constexpr int kPaddedColumns = kFootprint.columns;
  static constexpr int kStride = kFootprint.stride;

  T* data;

  SHOAL_INLINE T* row(int i) const { return data + i * kStride; }
};

// Rows never move: pivoting changes only which one stands at each position.
template <class T, int M, int N>
struct Pivoted : Padded<T, M, N> {
  int* order;  // in shared memory, with the padding's rows too

  SHOAL_INLINE T* row(int position) const { return Padded<T, M, N>::row(order[position]); }
};

// Shares out [0, count) among the block's threads.
template <int kThreads, class Visit>
SHOAL_INLINE void for_each_index(int count, Visit visit) {
  SHOAL_NO_UNROLL
  for (int i = thread(); i < count; i += kThreads) visit(i);
}

}  // namespace shoal::block
