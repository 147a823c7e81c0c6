// What shoal/lanes.h needs, where an item has a GPU's block of SHOAL_ITEM_LANES threads.
#pragma once

#include "shoal/scope/wave.h"

namespace shoal::op::lanes {

constexpr int kLanes = SHOAL_ITEM_LANES;
// A lane takes so many adjacent indices, whose loads and stores the compiler can then merge.
constexpr int kRun = SHOAL_ITEM_RUN;

SHOAL_INLINE void sync() { block::sync(); }

SHOAL_INLINE void visit_own(int count, auto visit) {
  const int rounds = count / (kLanes * kRun);
  SHOAL_UNROLL_SOME
  for (int round = 0; round < rounds; ++round) {
    SHOAL_UNROLL
    for (int k = 0; k < kRun; ++k) visit((round * kLanes + block::thread()) * kRun + k);
  }
  const int rest = rounds * kLanes * kRun;
  for (int first = rest; first < count; first += kLanes)
    if (block::thread() < count - first) visit(first + block::thread());
}

template <class V>
SHOAL_INLINE V reduce(int count, V identity, auto term, auto combine) {
  struct Words {
    int word[sizeof(V) / 4];
  };
  struct Partials {
    Words of_wave[kLanes / wave::kWidth];
  };

  sync();
  V own = identity;
  lanes::visit_own(count, [&](int i) SHOAL_INLINE_LAMBDA { own = combine(own, term(i)); });
  SHOAL_UNROLL
  for (int distance = wave::kWidth / 2; distance > 0; distance /= 2) {
    Words other = bit_cast<Words>(own);
    for (int& word : other.word) word = wave::shuffle_xor(word, distance);
    own = combine(own, bit_cast<V>(other));
  }
  auto& partials = block::shared_memory<Partials>().of_wave;
  if (wave::lane() == 0) partials[block::thread() / wave::kWidth] = bit_cast<Words>(own);
  sync();
  V total = bit_cast<V>(partials[0]);
  SHOAL_UNROLL
  for (int i = 1; i < kLanes / wave::kWidth; ++i) total = combine(total, bit_cast<V>(partials[i]));
  return total;
}

}  // namespace shoal::op::lanes
