// iamax among rows that the threads of a block hold.
#pragma once

#include "shoal/scope/block/matrix.h"

namespace shoal::block {

// A row that may become the pivot row. Candidates compare by their members in order.
struct PivotCandidate {
  static constexpr int kWaveBits = 5;
  static constexpr int kLastPosition = 0xffff;
  static constexpr int kSignBit = -0x7fffffff - 1;

  int high;  // sizes are not negative, so their bits order as they do, with NaN last
  int low;
  int tag;  // falls as the position rises, and ends in the number of the row's wave

  template <class T>
  static SHOAL_INLINE PivotCandidate of(T entry, int position, bool is_eligible) {
    using Size = group::Words<RealOf<T>>;
    const auto size = bit_cast<Size>(pivot_size(entry));
    return {is_eligible ? size.word[Size::kCount - 1] & ~kSignBit : -1, size.word[0] ^ kSignBit,
            (kLastPosition - position) << kWaveBits | thread() / wave::kWidth};
  }

  SHOAL_INLINE int position() const { return kLastPosition - (tag >> kWaveBits); }
  SHOAL_INLINE int owning_wave() const { return tag & ((1 << kWaveBits) - 1); }
};

// The best of all the lanes' candidates.
template <class T, int kCount>
SHOAL_INLINE PivotCandidate best_in_wave(const PivotCandidate (&candidates)[kCount]) {
  constexpr bool kHasLow = sizeof(RealOf<T>) == 8;
  const auto largest = [&](auto word_of) {
    int word = word_of(candidates[0]);
    SHOAL_UNROLL
    for (int s = 1; s < kCount; ++s) word = max(word, word_of(candidates[s]));
    return group::Group<wave::kWidth>::max(word);
  };
  PivotCandidate best{};
  best.high = largest([](PivotCandidate each) { return each.high; });
  if constexpr (kHasLow) {
    best.low = largest([&](PivotCandidate each) {
      return each.high == best.high ? each.low : PivotCandidate::kSignBit;
    });
  }
  best.tag = largest([&](PivotCandidate each) {
    return each.high == best.high && (!kHasLow || each.low == best.low) ? each.tag : -1;
  });
  return best;
}

// Each wave puts forward its best row, so that a step needs only one barrier.
template <class T, int kPanel, int kWaves>
struct Iamax {
  // Steps use the two sets in turn, since one wave may be a step ahead of another.
  alignas(kChunkBytes) T rows[2][kWaves][kPanel];
  PivotCandidate candidates[2][kWaves];

  // Returns the best candidate, and sets `pivot_row` to its entries.
  template <int kSlots>
  SHOAL_INLINE PivotCandidate find(int step, const PivotCandidate (&own)[kSlots],
                                   const T (&entries)[kSlots][kPanel], T (&pivot_row)[kPanel]) {
    const int parity = step % 2;
    const int own_wave = thread() / wave::kWidth;
    PivotCandidate best = best_in_wave<T>(own);
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      if (own[s].tag != best.tag) continue;
      store_vector<kPanel>(rows[parity][own_wave], entries[s]);
      candidates[parity][own_wave] = best;
    }
    sync();
    const PivotCandidate wave_best[1] = {candidates[parity][wave::lane() % kWaves]};
    best = best_in_wave<T>(wave_best);
    load_vector<kPanel>(rows[parity][best.owning_wave()], pivot_row);
    return best;
  }
};

}  // namespace shoal::block
