// Runs a user's template over consecutive items on a CPU, a pack at a time.
#pragma once

#include <cstring>

#include "shoal/core/simd_transpose.h"
#include "shoal/op/arrays.h"
#include "shoal/op/pack_number.h"

namespace shoal::op::packs {

// What the function gets in place of an item whose entries are T.
template <class Item>
using Packed = WithEntry<Number<std::remove_const_t<EntryOf<Item>>>, Item>;

// How the function uses an array.
enum class Use : unsigned char { kShared, kOperand, kResult, kUpdated };

inline void for_each_lane(LaneSet lanes, auto visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

// An array of T. Each pack goes through `enter`, and each pass over it through the other three.
template <class Item, Use kUse>
class Transposed {
  using S = std::remove_const_t<EntryOf<Item>>;
  static constexpr int kEntries = Layers<Item>::kEntries;

 public:
  explicit Transposed(Item* items) : items_(items) {
    if constexpr (kUse == Use::kShared) {
      for (int i = 0; i < kEntries; ++i) vectors()[i] = Vector<S>(entries(0)[i]);
    }
  }

  void enter(Int64 first, int count) {
    first_ = first;
    count_ = count;
    if constexpr (kUse == Use::kOperand) load();
  }

  void prepare() {
    if constexpr (kUse == Use::kUpdated) load();
  }

  std::conditional_t<std::is_const_v<Item>, const Packed<Item>, Packed<Item>>& get() {
    return held_;
  }

  void keep(LaneSet lanes) {
    if constexpr (!std::is_const_v<Item>) {
      if (lanes != Condition<S>::kAll) {
        for (int i = 0; i < kEntries; ++i) {
          S values[Vector<S>::kLanes];
          vectors()[i].store(values);
          for_each_lane(lanes, [&](int lane) { entries(first_ + lane)[i] = values[lane]; });
        }
      } else if constexpr (kEntries == 1) {
        vectors()->store(entries(first_));
      } else {
        isa::scatter(vectors(), kEntries, entries(first_), kEntries);
      }
    }
  }

 private:
  void load() {
    const S* first = entries(first_);
    if (count_ < Vector<S>::kLanes) {
      // The spare lanes repeat an item, and so go the way that it does.
      for (int i = 0; i < kEntries; ++i) {
        vectors()[i] = Vector<S>::generate(
            [&](int lane) { return first[(lane < count_ ? lane : 0) * kEntries + i]; });
      }
    } else if constexpr (kEntries == 1) {
      *vectors() = Vector<S>::load(first);
    } else {
      isa::gather(first, kEntries, kEntries, vectors());
    }
  }

  EntryOf<Item>* entries(Int64 item) { return reinterpret_cast<EntryOf<Item>*>(items_ + item); }
  Vector<S>* vectors() { return reinterpret_cast<Vector<S>*>(&held_); }

  Item* items_;
  Int64 first_ = 0;
  int count_ = 0;
  Packed<Item> held_;
};

// An array of another type. The function gets the leader's item, so only the lanes whose items are
// alike can run together. Their results are then alike too.
template <class Item, Use kUse>
class Uniform {
 public:
  explicit Uniform(Item* items) : items_(items) {}

  void enter(Int64 first, int /*count*/) { first_ = first; }

  void prepare() {
    if constexpr (kUse == Use::kOperand || kUse == Use::kUpdated) {
      const Item* leader = &get();
      for_each_lane(active, [&](int lane) {
        if (std::memcmp(&at(lane), leader, sizeof(Item)) != 0) active &= ~(1U << lane);
      });
    }
  }

  Item& get() { return kUse == Use::kShared ? *items_ : at(std::countr_zero(active)); }

  void keep(LaneSet lanes) {
    if constexpr (!std::is_const_v<Item>) {
      const Item* leader = &get();
      for_each_lane(lanes & (lanes - 1),
                    [&](int lane) { std::memcpy(&at(lane), leader, sizeof(Item)); });
    }
  }

 private:
  Item& at(int lane) { return items_[first_ + lane]; }

  Item* items_;
  Int64 first_ = 0;
};

template <class S, class... Arrays>
void run(Int64 count, auto function, Arrays&&... arrays) {
  constexpr int kLanes = Vector<S>::kLanes;
  LaneSet& running = active;
  for (Int64 first = 0; first < count; first += kLanes) {
    const int present = count - first < kLanes ? static_cast<int>(count - first) : kLanes;
    (arrays.enter(first, present), ...);
    // A pass finishes its leader at least.
    for (LaneSet waiting = (1U << present) - 1; waiting != 0; waiting &= ~running) {
      running = waiting;
      (arrays.prepare(), ...);
      function(arrays.get()...);
      (arrays.keep(running), ...);
    }
  }
}

}  // namespace shoal::op::packs
