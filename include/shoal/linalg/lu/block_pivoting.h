// One step of partial pivoting, among rows that the threads of a block hold.
#pragma once

#include "shoal/scope/block/matrix.h"

namespace shoal::block {

// A row's claim to be the pivot row. Claims compare by their members in order.
struct Claim {
  static constexpr int kWaveBits = 5;
  static constexpr int kLastPosition = 0xffff;
  static constexpr int kSignBit = -0x7fffffff - 1;

  int high;  // sizes are not negative, so their bits order as they do, with NaN last
  int low;
  int tag;  // falls as the position rises, and ends in the number of the row's wave

  template <class T>
  static SHOAL_INLINE Claim of(T entry, int position, bool is_eligible) {
    using Size = group::Words<RealOf<T>>;
    const auto size = bit_cast<Size>(pivot_size(entry));
    return {is_eligible ? size.word[Size::kCount - 1] & ~kSignBit : -1, size.word[0] ^ kSignBit,
            (kLastPosition - position) << kWaveBits | thread() / wave::kWidth};
  }

  SHOAL_INLINE int position() const { return kLastPosition - (tag >> kWaveBits); }
  SHOAL_INLINE int owning_wave() const { return tag & ((1 << kWaveBits) - 1); }
};

// The best of all the lanes' claims.
template <class T, int kCount>
SHOAL_INLINE Claim best_in_wave(const Claim (&claims)[kCount]) {
  constexpr bool kHasLow = sizeof(RealOf<T>) == 8;
  const auto largest = [&](auto word_of) {
    int word = word_of(claims[0]);
    SHOAL_UNROLL
    for (int s = 1; s < kCount; ++s) word = larger(word, word_of(claims[s]));
    return group::Group<wave::kWidth>::max(word);
  };
  Claim best{};
  best.high = largest([](Claim each) { return each.high; });
  if constexpr (kHasLow) {
    best.low =
        largest([&](Claim each) { return each.high == best.high ? each.low : Claim::kSignBit; });
  }
  best.tag = largest([&](Claim each) {
    return each.high == best.high && (!kHasLow || each.low == best.low) ? each.tag : -1;
  });
  return best;
}

// Each wave puts forward its best row, so that a step needs only one barrier.
template <class T, int kPanel, int kWaves>
struct Election {
  // Steps use the two sets in turn, since one wave may be a step ahead of another.
  alignas(kChunkBytes) T rows[2][kWaves][kPanel];
  Claim claims[2][kWaves];

  // Returns the winning claim, and sets `pivot_row` to its entries.
  template <int kSlots>
  SHOAL_INLINE Claim hold(int step, const Claim (&own)[kSlots], const T (&entries)[kSlots][kPanel],
                          T (&pivot_row)[kPanel]) {
    const int turn = step % 2;
    const int own_wave = thread() / wave::kWidth;
    Claim best = best_in_wave<T>(own);
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      if (own[s].tag != best.tag) continue;
      write_run<kPanel>(rows[turn][own_wave], entries[s]);
      if (kWaves > 1) claims[turn][own_wave] = best;
    }
    if constexpr (kWaves == 1) {
      wave::sync();
    } else {
      sync();
      const Claim finalist[1] = {claims[turn][wave::lane() % kWaves]};
      best = best_in_wave<T>(finalist);
    }
    read_run<kPanel>(rows[turn][kWaves > 1 ? best.owning_wave() : 0], pivot_row);
    return best;
  }
};

}  // namespace shoal::block
