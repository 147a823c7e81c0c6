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

// The longest chunk that divides `kSize` values.
template <class T, int kSize>
constexpr int kChunkLength =
    (kSize & -kSize) * sizeof(T) < kChunkBytes ? (kSize & -kSize) : kChunkBytes / sizeof(T);

// Reads at least the values in [kFirst, kEnd). `address` is a multiple of `kAlignment` values from
// an address that is aligned to any chunk.
template <int kAlignment, int kFirst, int kEnd, class T, int kSize>
SHOAL_INLINE void load_vector_range(const T* address, T (&values)[kSize]) {
  constexpr int kLength = kChunkLength<T, kAlignment | kSize>;
  SHOAL_UNROLL
  for (int c = kFirst / kLength * kLength; c < kEnd; c += kLength) {
    const Chunk<T, kLength> chunk = *reinterpret_cast<const Chunk<T, kLength>*>(address + c);
    SHOAL_UNROLL
    for (int j = 0; j < kLength; ++j) values[c + j] = chunk.value[j];
  }
}

template <int kAlignment, class T, int kSize>
SHOAL_INLINE void load_vector(const T* address, T (&values)[kSize]) {
  load_vector_range<kAlignment, 0, kSize>(address, values);
}

template <int kAlignment, class T, int kSize>
SHOAL_INLINE void store_vector(T* address, const T (&values)[kSize]) {
  constexpr int kLength = kChunkLength<T, kAlignment | kSize>;
  SHOAL_UNROLL
  for (int c = 0; c < kSize; c += kLength) {
    Chunk<T, kLength> chunk;
    SHOAL_UNROLL
    for (int j = 0; j < kLength; ++j) chunk.value[j] = values[c + j];
    *reinterpret_cast<Chunk<T, kLength>*>(address + c) = chunk;
  }
}

}  // namespace shoal
