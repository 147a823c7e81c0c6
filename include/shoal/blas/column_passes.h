// A block's passes over a matrix in global memory, whose columns are contiguous.
//
// Adjacent lanes take each column, so that they read adjacent entries. They keep a few columns in
// their registers, so that they read each once and wait for them together.
#pragma once

#include "shoal/scope/team/team.h"

namespace shoal::team {

// A vector, dealt out to `kLanes` lanes of `Team`. It is zero from its length on.
template <class Team, class V, int kLanes, int kSlots>
class DealtColumn {
  using Lanes = typename Team::template Adjacent<kLanes>;

 public:
  DealtColumn() = default;

  SHOAL_INLINE DealtColumn(int length, auto entry) {
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) entry_[s] = row(s) < length ? entry(row(s)) : V(0);
  }

  static SHOAL_INLINE bool is_first_lane() { return Lanes::lane() == 0; }

  // v^H times this, for every lane.
  SHOAL_INLINE V dot(const DealtColumn& v) const {
    V sum(0);
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) sum = add_product(sum, entry_[s], conj(v.entry_[s]));
    return Lanes::sum(sum);
  }

  SHOAL_INLINE void subtract(const DealtColumn& v, V weight) {
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) entry_[s] = subtract_product(entry_[s], v.entry_[s], weight);
  }

  // Calls `visit(j, column)` for each column of `a`, and stores it if `kChanges`. To keep step,
  // lanes may also call it with zeros, for a j past the last.
  template <bool kChanges>
  static SHOAL_INLINE void for_each(Matrix<V> a, int rows, int columns, auto visit) {
    constexpr int kAtOnce = Team::kLanes / kLanes;
    constexpr int kCount = (kBytesInFlight - 1) / sizeof(DealtColumn) + 1;
    SHOAL_NO_UNROLL
    for (int start = 0; start < columns; start += kCount * kAtOnce) {
      const int first = start + Team::lane() / kLanes;
      DealtColumn x[kCount];
      SHOAL_UNROLL
      for (int c = 0; c < kCount; ++c) {
        const int j = first + c * kAtOnce;
        x[c] = DealtColumn(j < columns ? rows : 0, [&](int i) { return a(i, j); });
      }
      SHOAL_UNROLL
      for (int c = 0; c < kCount; ++c) visit(first + c * kAtOnce, x[c]);
      SHOAL_UNROLL
      for (int e = 0; e < (kChanges ? kCount * kSlots : 0); ++e) {
        const int j = first + e / kSlots * kAtOnce;
        if (j < columns && row(e % kSlots) < rows)
          a(row(e % kSlots), j) = x[e / kSlots].entry_[e % kSlots];
      }
    }
  }

 private:
  static SHOAL_INLINE int row(int slot) { return slot * kLanes + Lanes::lane(); }

  V entry_[kSlots];
};

// Calls `visit<Column>()` with a DealtColumn for this length, and ends with the team in step. A
// short one takes half a wave.
template <class Team, class V>
SHOAL_INLINE void with_dealt_columns(int length, auto visit) {
  constexpr int kWidth = Team::InWave::kLanes;
  constexpr int kLongest = Team::kSpec.m > Team::kSpec.n ? Team::kSpec.m : Team::kSpec.n;
  constexpr int kSlots = (kLongest + kWidth - 1) / kWidth;
  if (length <= kSlots * kWidth / 2) {
    visit.template operator()<DealtColumn<Team, V, kWidth / 2, kSlots>>();
  } else {
    visit.template operator()<DealtColumn<Team, V, kWidth, kSlots>>();
  }
  Team::sync();
}

}  // namespace shoal::team
