// What shoal/lanes.h needs, where an item has SHOAL_ITEM_LANES threads of a GPU: up to 32 are a
// part of a wave, and more are a whole block.
#pragma once

#include "shoal/scope/group/group.h"

namespace shoal::op::lanes {

constexpr int kLanes = SHOAL_ITEM_LANES;
constexpr bool kIsBlock = kLanes > 32;

SHOAL_INLINE void sync() {
  if constexpr (kIsBlock) {
    block::sync();
  } else {
    wave::sync_group(kLanes);
  }
}

SHOAL_INLINE void visit_own(int count, auto visit) {
  const int lane = static_cast<int>(static_cast<unsigned>(block::thread()) % kLanes);
  const int rounds = count / kLanes;
  // So many loads in flight keep the memory busy, even with 16-bit entries.
  SHOAL_UNROLL_BY(16)
  for (int round = 0; round < rounds; ++round) visit(round * kLanes + lane);
  if (lane < count - rounds * kLanes) visit(rounds * kLanes + lane);
}

template <class V>
SHOAL_INLINE V reduce_in_wave(V own, auto combine) {
  constexpr int kWidth = kIsBlock ? wave::kWidth : kLanes;
  SHOAL_UNROLL
  for (int distance = kWidth / 2; distance > 0; distance /= 2) {
    auto other = bit_cast<group::Words<V>>(own);
    for (int& word : other.word) word = wave::shuffle_xor_in_group(word, distance, kWidth);
    own = combine(own, bit_cast<V>(other));
  }
  return own;
}

template <class V>
SHOAL_INLINE V reduce(int count, V identity, auto term, auto combine) {
  sync();
  V own = identity;
  lanes::visit_own(count, [&](int i) SHOAL_INLINE_LAMBDA { own = combine(own, term(i)); });
  own = lanes::reduce_in_wave(own, combine);
  if constexpr (kIsBlock) {
    constexpr int kWaves = kIsBlock ? kLanes / wave::kWidth : 1;
    struct Partials {
      group::Words<V> of_wave[kWaves];
    };
    auto& partials = block::shared_memory<Partials>().of_wave;
    if (wave::lane() == 0)
      partials[block::thread() / wave::kWidth] = bit_cast<group::Words<V>>(own);
    sync();
    own = bit_cast<V>(partials[0]);
    SHOAL_UNROLL
    for (int i = 1; i < kWaves; ++i) own = combine(own, bit_cast<V>(partials[i]));
  } else {
    sync();
  }
  return own;
}

}  // namespace shoal::op::lanes
