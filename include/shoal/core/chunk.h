// Moves between registers and a GPU's memory, in the widest accesses that alignment allows.
#pragma once

#include "shoal/core/config.h"

namespace shoal {

constexpr int kChunkBytes = 16;  // the widest access

// `kLength` values that one instruction moves.
template <class T, int kLength>
struct alignas(kLength * sizeof(T)) Chunk {
  T value[kLength];
};

// The longest chunk that divides a run of `kRun` values.
template <class T, int kRun>
constexpr int kChunkLength =
    (kRun & -kRun) * sizeof(T) < kChunkBytes ? (kRun & -kRun) : kChunkBytes / sizeof(T);

// Reads at least the values in [kFirst, kEnd). `run` is a multiple of `kAlignment` values from an
// address that is aligned to any chunk.
template <int kAlignment, int kFirst, int kEnd, class T, int kRun>
SHOAL_INLINE void read_part_of_run(const T* run, T (&values)[kRun]) {
  constexpr int kLength = kChunkLength<T, kAlignment | kRun>;
  SHOAL_UNROLL
  for (int c = kFirst / kLength * kLength; c < kEnd; c += kLength) {
    const Chunk<T, kLength> chunk = *reinterpret_cast<const Chunk<T, kLength>*>(run + c);
    SHOAL_UNROLL
    for (int j = 0; j < kLength; ++j) values[c + j] = chunk.value[j];
  }
}

template <int kAlignment, class T, int kRun>
SHOAL_INLINE void read_run(const T* run, T (&values)[kRun]) {
  read_part_of_run<kAlignment, 0, kRun>(run, values);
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

}  // namespace shoal
