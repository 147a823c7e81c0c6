// The exact iamax among lanes, whose reductions take one 32-bit word at a time.
#pragma once

#include "shoal/core/complex.h"
#include "shoal/scope/group/group.h"

namespace shoal::group {

// The largest `word_of(slot)` in any lane.
template <int kLanes, int kSlots>
SHOAL_INLINE int largest_word(auto word_of) {
  int word = word_of(0);
  SHOAL_UNROLL
  for (int s = 1; s < kSlots; ++s) word = max(word, word_of(s));
  return Group<kLanes>::max(word);
}

// A row that may become the pivot row. Candidates compare by their members in order.
struct PivotCandidate {
  static constexpr int kSignBit = -0x7fffffff - 1;

  int high;  // sizes are not negative, so their bits order as they do, with NaN last
  int low;
  int tag;  // is not negative, and falls as the position rises

  // The leading bits of `pivot_size`.
  template <class T>
  static SHOAL_INLINE int high_word(T x) {
    using Size = Words<RealOf<T>>;
    if constexpr (sizeof(T) == sizeof(Size)) {
      return bit_cast<Size>(x).word[Size::kCount - 1] & ~kSignBit;
    } else {
      return high_word(pivot_size(x));
    }
  }

  template <class T>
  static SHOAL_INLINE PivotCandidate of(T entry, int tag, bool is_eligible) {
    const int low = bit_cast<Words<RealOf<T>>>(pivot_size(entry)).word[0];
    return {is_eligible ? high_word(entry) : -1, low ^ kSignBit, tag};
  }

  // The best of all the lanes' candidates.
  template <class T, int kLanes, int kSlots>
  static SHOAL_INLINE PivotCandidate best(const PivotCandidate (&own)[kSlots]) {
    constexpr bool kHasLow = sizeof(RealOf<T>) == 8;
    PivotCandidate best{};
    best.high = largest_word<kLanes, kSlots>([&](int s) { return own[s].high; });
    if constexpr (kHasLow) {
      best.low = largest_word<kLanes, kSlots>(
          [&](int s) { return own[s].high == best.high ? own[s].low : kSignBit; });
    }
    best.tag = largest_word<kLanes, kSlots>([&](int s) {
      return own[s].high == best.high && (!kHasLow || own[s].low == best.low) ? own[s].tag : -1;
    });
    return best;
  }
};

}  // namespace shoal::group
