// iamax among rows that the threads of a block hold.
#pragma once

#include "shoal/linalg/lu/pivot_candidate.h"
#include "shoal/scope/block/matrix.h"

namespace shoal::block {

using group::PivotCandidate;

// A candidate's tag ends in the number of its row's wave.
struct PivotTag {
  static constexpr int kWaveBits = 5;
  static constexpr int kLastPosition = 0xffff;

  static SHOAL_INLINE int of(int position) {
    return (kLastPosition - position) << kWaveBits | thread() / wave::kWidth;
  }
  static SHOAL_INLINE int position(int tag) { return kLastPosition - (tag >> kWaveBits); }
  static SHOAL_INLINE int owning_wave(int tag) { return tag & ((1 << kWaveBits) - 1); }
};

// Each wave puts forward its best row, so that a step needs only one barrier.
template <class T, int kPanel, int kWaves>
struct Iamax {
  // Steps use the two sets in turn, since one wave may be a step ahead of another.
  alignas(kChunkBytes) T rows[2][kWaves][kPanel];
  PivotCandidate candidates[2][kWaves];

  // Returns the best candidate's position, and sets `pivot_row` to its entries.
  template <int kSlots>
  SHOAL_INLINE int find(int step, const PivotCandidate (&own)[kSlots],
                        const T (&entries)[kSlots][kPanel], T (&pivot_row)[kPanel]) {
    const int parity = step % 2;
    const int own_wave = thread() / wave::kWidth;
    PivotCandidate best = PivotCandidate::best<T, wave::kWidth>(own);
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      if (own[s].tag != best.tag) continue;
      store_vector<kPanel>(rows[parity][own_wave], entries[s]);
      candidates[parity][own_wave] = best;
    }
    sync();
    const PivotCandidate wave_best[1] = {candidates[parity][wave::lane() % kWaves]};
    best = PivotCandidate::best<T, wave::kWidth>(wave_best);
    load_vector<kPanel>(rows[parity][PivotTag::owning_wave(best.tag)], pivot_row);
    return PivotTag::position(best.tag);
  }
};

}  // namespace shoal::block
