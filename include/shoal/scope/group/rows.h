// A matrix in a group's registers.
#pragma once

#include "shoal/core/complex.h"
#include "shoal/scope/group/positions.h"
#include "shoal/scope/group/tile.h"

namespace shoal::group {

template <class T, int N, int kLanes>
struct Rows {
  using Slot = Slots<N, kLanes>;
  static constexpr int kSlots = Slot::kCount;

  T entry[kSlots][N];
  Positions<N, kLanes> position;

  SHOAL_INLINE explicit Rows(Tile<T, N, N, kLanes>& tile) {
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) tile.read_row(Slot::row_or_last(s), entry[s]);
    wave::sync();
  }

  // Writes each row at its position.
  SHOAL_INLINE void store(Tile<T, N, N, kLanes>& tile) const {
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      if (Slot::exists(s)) tile.write_row(position[s], entry[s]);
    }
  }
};

}  // namespace shoal::group
