// Random numbers for a user's kernel, from a JAX key: the operand `uint32(2)`.
//
// Draw i from a key is entry i of what JAX's function of the same name gives for that key, with its
// default generator, Threefry.
#pragma once

#include "shoal/core/prelude.h"

#ifndef SHOAL_ON_GPU
#include <math.h>  // NOLINT(modernize-deprecated-headers): the names must be global, as on a GPU.
#endif

namespace shoal::random {

struct Key {
  uint32_t words[2];

  SHOAL_INLINE Key(uint32_t first, uint32_t second) : words{first, second} {}
  // NOLINTNEXTLINE(misc-explicit-constructor): an operand is a key.
  SHOAL_INLINE Key(const uint32_t (&data)[2]) : Key(data[0], data[1]) {}
};

// Also key i of JAX's `split`. This is Threefry-2x32 with 20 rounds, of Salmon and others.
SHOAL_INLINE Key fold_in(Key key, uint64_t i) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const uint32_t schedule[] = {key.words[0], key.words[1],
                               key.words[0] ^ key.words[1] ^ 0x1BD11BDA};
  uint32_t x = static_cast<uint32_t>(i >> 32) + schedule[0];
  uint32_t y = static_cast<uint32_t>(i) + schedule[1];
  SHOAL_UNROLL
  for (int group = 1; group <= 5; ++group) {
    SHOAL_UNROLL
    for (int round = 0; round < 4; ++round) {
      const int turn = kRotations[(group - 1) % 2 * 4 + round];
      x += y;
      y = (y << turn | y >> (32 - turn)) ^ x;
    }
    x += schedule[group % 3];
    y += schedule[(group + 1) % 3] + group;
  }
  return {x, y};
}

// `Word` is uint32_t or uint64_t.
template <class Word = uint32_t>
SHOAL_INLINE Word bits(Key key, uint64_t i = 0) {
  static_assert(sizeof(Word) == 4 || sizeof(Word) == 8);
  const Key block = fold_in(key, i);
  if constexpr (sizeof(Word) == 4) return block.words[0] ^ block.words[1];
  return static_cast<Word>(uint64_t{block.words[0]} << 32 | block.words[1]);
}

// From 0 up to 1. `T` is float or double.
template <class T>
SHOAL_INLINE T uniform(Key key, uint64_t i = 0) {
  if constexpr (kIsSame<T, float>) {
    return static_cast<T>(bits<uint32_t>(key, i) >> 9) * 0x1p-23F;
  } else {
    static_assert(kIsSame<T, double>);
    return static_cast<T>(bits<uint64_t>(key, i) >> 12) * 0x1p-52;
  }
}

// It agrees with JAX's to rounding, as the two invert erf in different ways.
template <class T>
SHOAL_INLINE T normal(Key key, uint64_t i = 0) {
  const T u = 2 * uniform<T>(key, i) - (1 - T(sizeof(T) == 4 ? 0x1p-24 : 0x1p-53));
  const T size = ::fabs(u);
  // Winitzki's estimate has three digits, and each of Halley's steps triples them.
  const T logarithm = ::log1p(-size) + ::log1p(size);
  const T half = T(4.3307) + logarithm / 2;
  const T rest = -logarithm * T(6.8027);
  const T root = ::sqrt(half * half + rest);
  T x = ::sqrt(max(half > 0 ? rest / (root + half) : root - half, T(0)));
  SHOAL_UNROLL
  for (int step = 0; step < (sizeof(T) == 4 ? 2 : 3); ++step) {
    const T error = size < T(0.5) ? ::erf(x) - size : (1 - size) - ::erfc(x);
    x -= error / (T(1.1283791670955126) * ::exp(-x * x) + x * error);
  }
  return T(1.4142135623730951) * (u < 0 ? -x : x);
}

}  // namespace shoal::random
