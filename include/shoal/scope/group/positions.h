// Where the rows of a matrix are kept in a group, and where they stand in the matrix.
#pragma once

#include "shoal/scope/group/group.h"

namespace shoal::group {

// Rows are dealt out to the lanes in turn. The last slot of some lanes may lie past the matrix.
template <int N, int kLanes>
struct Slots {
  static constexpr int kCount = (N + kLanes - 1) / kLanes;

  static SHOAL_INLINE int row(int slot) { return slot * kLanes + Group<kLanes>::lane(); }
  static SHOAL_INLINE bool exists(int slot) { return (slot + 1) * kLanes <= N || row(slot) < N; }
  // A row that is safe to read for any slot.
  static SHOAL_INLINE int row_or_last(int slot) { return exists(slot) ? row(slot) : N - 1; }
};

constexpr int next_power_of_two(int n) {
  int power = 1;
  while (power < n) power *= 2;
  return power;
}

// Rows never move between lanes. An exchange changes only the positions they stand for.
//
// A position is kept as a tag, which is larger for an earlier position and ends in the lane's
// number. So the largest of some tags names the first of their rows, and the lane to read it from.
template <int N, int kLanes>
class Positions {
  using Slot = Slots<N, kLanes>;

 public:
  static constexpr int kTagMask = next_power_of_two(N) * kLanes - 1;

  static SHOAL_INLINE int tag_for(int position) {
    return (N - 1 - position) * kLanes + Group<kLanes>::lane();
  }
  // A key is any lane's tag, with anything in the bits above it.
  static SHOAL_INLINE int position_of(int key) { return N - 1 - (key & kTagMask) / kLanes; }

  // A slot that holds no row stands before the first.
  SHOAL_INLINE Positions() {
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) tags_[s] = tag_for(Slot::exists(s) ? Slot::row(s) : -1);
  }
  SHOAL_INLINE explicit Positions(int rows) {
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s)
      tags_[s] = tag_for(Slot::row(s) < rows ? Slot::row(s) : -1);
  }

  // For a slot that holds a row.
  SHOAL_INLINE int operator[](int slot) const { return position_of(tags_[slot]); }
  SHOAL_INLINE int tag(int slot) const { return tags_[slot]; }
  SHOAL_INLINE bool is_above(int slot, int position) const {
    return tags_[slot] > tag_for(position);
  }

  SHOAL_INLINE bool is_below(int slot, int position) const {
    return tags_[slot] < tag_for(position);
  }

  SHOAL_INLINE bool is_named(int slot, int key) const { return tags_[slot] == own_tag(key); }

  // Gives every lane `value(slot)` for the slot that `key` names, in the lane that it names.
  template <class Value>
  SHOAL_INLINE auto broadcast(int key, Value value) const {
    auto named = value(0);
    SHOAL_UNROLL
    for (int s = 1; s < Slot::kCount; ++s) named = select(is_named(s, key), value(s), named);
    return Group<kLanes>::broadcast(named, key);
  }

  SHOAL_INLINE void exchange(int k, int key) {
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) {
      const int displaced = select(tags_[s] == tag_for(k), own_tag(key), tags_[s]);
      tags_[s] = select(is_named(s, key), tag_for(k), displaced);
    }
  }

 private:
  static SHOAL_INLINE int own_tag(int key) {
    return (key & (kTagMask & -kLanes)) | Group<kLanes>::lane();
  }

  int tags_[Slot::kCount];
};

}  // namespace shoal::group
