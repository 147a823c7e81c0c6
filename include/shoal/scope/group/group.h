// A group is the adjacent lanes of a wave that share one matrix.
#pragma once

#include "shoal/core/real.h"
#include "shoal/scope/wave.h"

namespace shoal::group {

template <class T>
struct Words {
  static constexpr int kCount = sizeof(T) / 4;
  int word[kCount];
};

template <int kLanes>
struct Group {
  static_assert(kLanes >= 1 && wave::kWidth % kLanes == 0);
  static constexpr int kPerWave = wave::kWidth / kLanes;

  static SHOAL_INLINE int lane() { return wave::lane() & (kLanes - 1); }
  static SHOAL_INLINE int index() {
    return static_cast<int>(static_cast<unsigned>(wave::lane()) / kLanes);
  }

  // `value` as lane `source % kLanes` has it.
  template <class T>
  static SHOAL_INLINE T broadcast(T value, int source) {
    auto words = bit_cast<Words<T>>(value);
    SHOAL_UNROLL
    for (int& word : words.word) word = wave::shuffle(word, source, kLanes);
    return bit_cast<T>(words);
  }

  // `value` as lane `lane() ^ mask` has it.
  template <class T>
  static SHOAL_INLINE T exchange(T value, int mask) {
    auto words = bit_cast<Words<T>>(value);
    SHOAL_UNROLL
    for (int& word : words.word) word = wave::shuffle_xor(word, mask);
    return bit_cast<T>(words);
  }

  // Combines the values of all the lanes. The order is fixed, and differs from lane to lane.
  template <class T, class Combine>
  static SHOAL_INLINE T reduce(T value, Combine combine) {
    SHOAL_UNROLL
    for (int mask = kLanes / 2; mask > 0; mask /= 2) value = combine(value, exchange(value, mask));
    return value;
  }

  static SHOAL_INLINE int max(int value) {
    if constexpr (kLanes == wave::kWidth) {
      return wave::reduce_max(value);
    } else {
      return reduce(value, [](int a, int b) { return shoal::max(a, b); });
    }
  }
};

}  // namespace shoal::group
