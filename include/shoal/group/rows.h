// A matrix dealt out to a group's registers, a row to a lane in turn.
#pragma once

#include "shoal/core/complex.h"
#include "shoal/group/tile.h"

namespace shoal::group {

// Which rows a lane holds. The last slot of some lanes may lie past the matrix.
template <int N, int kLanes>
struct Slots {
  static constexpr int kCount = (N + kLanes - 1) / kLanes;

  static SHOAL_INLINE int row(int slot) { return slot * kLanes + Group<kLanes>::lane(); }
  static SHOAL_INLINE bool exists(int slot) { return (slot + 1) * kLanes <= N || row(slot) < N; }
  // A row that is safe to read for any slot.
  static SHOAL_INLINE int row_or_last(int slot) { return exists(slot) ? row(slot) : N - 1; }
};

// Rows never move between lanes. An exchange changes only the positions they stand for.
template <int N, int kLanes>
class Positions {
  using Slot = Slots<N, kLanes>;

 public:
  SHOAL_INLINE Positions() {
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) position_[s] = Slot::exists(s) ? Slot::row(s) : -1;
  }

  // Negative for a slot that holds no row.
  SHOAL_INLINE int operator[](int slot) const { return position_[slot]; }

  SHOAL_INLINE void exchange(int k, int other) {
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) {
      position_[s] =
          select(position_[s] == other, k, select(position_[s] == k, other, position_[s]));
    }
  }

 private:
  int position_[Slot::kCount];
};

struct Pivot {
  int position;  // where the pivot row stood before the exchange
  int lane;
};

template <class T, int N, int kLanes>
struct Rows {
  using Slot = Slots<N, kLanes>;
  using Lanes = Group<kLanes>;
  using Matrix = Tile<T, N, N, kLanes>;
  static constexpr int kSlots = Slot::kCount;

  T entry[kSlots][N];
  Positions<N, kLanes> position;

  SHOAL_INLINE explicit Rows(Matrix& tile) {
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) tile.read_row(Slot::row_or_last(s), entry[s]);
    wave::sync();
  }

  // Writes each row at its position.
  SHOAL_INLINE void store(Matrix& tile) const {
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      if (Slot::exists(s)) tile.write_row(position[s], entry[s]);
    }
  }

  // Brings to position k the row, from there down, with the first largest entry in `column`.
  SHOAL_INLINE Pivot choose_pivot(int k, int column) {
    // Sizes are not negative, so their bits order as they do, with NaN last. The candidates are
    // narrowed by each word of the size, then by position.
    using Size = Words<RealOf<T>>;
    int high[kSlots];
    int low[kSlots];
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      const auto size = bit_cast<Size>(signed_size(entry[s][column]));
      high[s] = select(position[s] >= k, size.word[Size::kCount - 1] & ~kLowest, -1);
      low[s] = size.word[0] ^ kLowest;
    }
    const int best_high = Lanes::max(own_max([&](int s) { return high[s]; }));
    int best_low = 0;
    if constexpr (Size::kCount == 2) {
      best_low =
          Lanes::max(own_max([&](int s) { return select(high[s] == best_high, low[s], kLowest); }));
    }
    const int nearest = own_max([&](int s) {
      const bool is_best = high[s] == best_high && (Size::kCount == 1 || low[s] == best_low);
      return select(is_best, -position[s], -N);
    });
    const auto tag = static_cast<unsigned>(-Lanes::max(nearest * kLanes - Lanes::lane()));

    const Pivot pivot{static_cast<int>(tag / kLanes), static_cast<int>(tag % kLanes)};
    position.exchange(k, pivot.position);
    return pivot;
  }

  // Gives every lane the row at position k, from column kFirst on.
  template <int kFirst>
  SHOAL_INLINE void share_row(int k, int lane, T (&row)[N], Matrix& tile) const {
#if SHOAL_VARIANT & 1
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      if (position[s] == k) tile.template write_row<kFirst>(k, entry[s]);
    }
    wave::sync();
    tile.template read_row<kFirst>(k, row);
#else
    SHOAL_UNROLL
    for (int j = kFirst; j < N; ++j) {
      T value = entry[0][j];
      SHOAL_UNROLL
      for (int s = 1; s < kSlots; ++s) {
        value = select(position[s] == k, entry[s][j], value);
      }
      row[j] = Lanes::broadcast(value, lane);
    }
#endif
  }

 private:
  static constexpr int kLowest = -0x7fffffff - 1;

  // `pivot_size` up to a sign, which the caller clears for nothing.
  static SHOAL_INLINE RealOf<T> signed_size(T x) {
    if constexpr (sizeof(T) == sizeof(RealOf<T>)) {
      return x;
    } else {
      return pivot_size(x);
    }
  }

  template <class Key>
  static SHOAL_INLINE int own_max(Key key) {
    int best = key(0);
    SHOAL_UNROLL
    for (int s = 1; s < kSlots; ++s) best = larger(best, key(s));
    return best;
  }
};

}  // namespace shoal::group
