// The driver for items that take one thread of a GPU each: a built-in's, or a user's.
//
// Threads that each walked their own item in global memory would waste most of every access. So
// each array reaches the function through a loader, which moves it in a way that suits its items.
#pragma once

#include "shoal/batch.h"
#include "shoal/launch/arguments.h"
#include "shoal/scope/group/tile.h"

namespace shoal::launch {

template <class Item>
struct Access {
  using Value = Item;
  static constexpr bool kIsResult = true;
};

template <class Item>
struct Access<const Item> {
  using Value = Item;
  static constexpr bool kIsResult = false;
};

// One of a built-in's arrays, which has no items if it is null.
template <class Item>
SHOAL_INLINE Batch<Item> batch_of(auto* array, Int64 count) {
  return {static_cast<Item*>(array), {array == nullptr ? 0 : count, 1}};
}

// The `kItems` consecutive items of the calling thread.
template <int kItems, int kWavesPerBlock>
class ThreadItems {
 public:
  static constexpr int kLength = kItems;
  static constexpr int kWaves = kWavesPerBlock;

  // A grid that is smaller than the batch passes over it in several `turn`s.
  SHOAL_INLINE explicit ThreadItems(Int64 count, Int64 turn = 0)
      : wave_start_((wave::index<kWavesPerBlock>() + turn * block::count() * kWavesPerBlock) *
                    wave::kWidth),
        count_(count) {}

  SHOAL_INLINE Int64 wave_first() const { return wave_start_ * kItems; }
  SHOAL_INLINE int wave_count() const {
    const Int64 left = count_ - wave_first();
    return left < wave::kWidth * kItems ? static_cast<int>(left) : wave::kWidth * kItems;
  }
  SHOAL_INLINE Int64 item(int k) const { return thread() * kItems + k; }
  SHOAL_INLINE bool has(int k) const { return item(k) < count_; }
  // Given `has(kItems - 1)`, NVRTC counts addresses from that item, and then splits wide stores.
  SHOAL_INLINE bool is_whole() const { return thread() < count_ / kItems; }

 private:
  SHOAL_INLINE Int64 thread() const { return wave_start_ + wave::lane(); }

  Int64 wave_start_;
  Int64 count_;
};

// For items that are shared, summed, or too large to hold: the function uses global memory.
template <class Item, class Own>
class DirectLoader {
 public:
  SHOAL_INLINE DirectLoader(Batch<Item> batch, const Own& own) : batch_(batch), own_(own) {}
  SHOAL_INLINE void receive() {}
  SHOAL_INLINE decltype(auto) operator[](int k) { return batch_[own_.item(k)]; }
  SHOAL_INLINE void send() {}

 private:
  Batch<Item> batch_;
  const Own& own_;
};

// For items so small that one instruction moves a thread's items.
template <class Item, class Own>
class PackedLoader {
  using Vector = Chunk<typename Access<Item>::Value, Own::kLength>;

 public:
  SHOAL_INLINE PackedLoader(Batch<Item> batch, const Own& own) : batch_(batch), own_(own) {
    if constexpr (!Access<Item>::kIsResult) {
      if (own.is_whole()) vector_ = *reinterpret_cast<const Vector*>(&batch[own.item(0)]);
    }
  }

  SHOAL_INLINE void receive() {}
  SHOAL_INLINE Item& operator[](int k) { return vector_.value[k]; }

  SHOAL_INLINE void send() {
    if constexpr (Access<Item>::kIsResult) {
      if (own_.is_whole()) *reinterpret_cast<Vector*>(&batch_[own_.item(0)]) = vector_;
    }
  }

 private:
  Batch<Item> batch_;
  const Own& own_;
  Vector vector_;
};

// For a scalar result that a call may leave out, by giving it no items.
template <class Item, class Own>
class OptionalLoader {
 public:
  SHOAL_INLINE OptionalLoader(Batch<Item> batch, const Own& own) : batch_(batch), own_(own) {}
  SHOAL_INLINE void receive() {}
  SHOAL_INLINE Item& operator[](int /*k*/) { return item_; }
  SHOAL_INLINE void send() {
    if (batch_.size() > 0 && own_.is_whole()) batch_[own_.item(0)] = item_;
  }

 private:
  Batch<Item> batch_;
  const Own& own_;
  Item item_{};
};

template <int kWords, int kSlot>
struct Stage : group::Tile<int, 1, kWords, 1> {};

// For items of a few hundred bytes, which a wave moves together through shared memory. A result may
// have the `kSlot` of an operand of its size, and then uses the same memory.
template <class Item, class Own, int kSlot>
class StagedLoader {
  static constexpr int kWords = sizeof(Item) / 4;
  static_assert(Own::kLength == 1 && sizeof(Item) % 4 == 0);

  struct Words {
    int word[kWords];
  };
  struct Held {
    typename Access<Item>::Value item;
  };

 public:
  SHOAL_INLINE StagedLoader(Batch<Item> batch, const Own& own)
      : first_(&batch[own.wave_first()]), count_(own.wave_count()) {
    if constexpr (!Access<Item>::kIsResult) {
      tile().fetch(reinterpret_cast<const int*>(first_), count_);
    }
  }

  // After wave::finish_copies().
  SHOAL_INLINE void receive() {
    if constexpr (!Access<Item>::kIsResult) {
      Words words;
      tile().read_row(0, words.word);
      held_ = bit_cast<Held>(words);
    }
  }

  SHOAL_INLINE Item& operator[](int /*k*/) { return held_.item; }

  SHOAL_INLINE void send() {
    if constexpr (Access<Item>::kIsResult) {
      tile().write_row(0, bit_cast<Words>(held_).word);
      tile().flush(reinterpret_cast<int*>(first_), count_);
    }
  }

 private:
  static SHOAL_INLINE auto& tile() {
    return wave::shared_memory<Stage<kWords, kSlot>, Own::kWaves>();
  }

  Item* first_;
  int count_;
  Held held_;
};

// Calls `function` with each of the thread's items of every loader. The wave must have an item.
template <class Own, class Function, class... Loaders>
SHOAL_INLINE void run_items(const Own& own, Function function, Loaders&&... loaders) {
  if constexpr (Own::kLength == 1) wave::finish_copies();
  (loaders.receive(), ...);
  if (own.is_whole()) {
    SHOAL_UNROLL
    for (int k = 0; k < Own::kLength; ++k) function(loaders[k]...);
  }
  (loaders.send(), ...);
}

// Deals with the batch's end, and returns whether the thread is then finished. One that has several
// items takes those that exist singly. One that may help to stage must stay with its wave.
template <class Own, class Function, class... Items>
SHOAL_INLINE bool run_remainder(const Own& own, Function function, Batch<Items>... batches) {
  if constexpr (Own::kLength == 1) {
    return own.wave_count() <= 0;
  } else {
    if (own.is_whole()) return false;
    SHOAL_NO_UNROLL
    for (int k = 0; own.has(k); ++k) function(batches[own.item(k)]...);
    return true;
  }
}

}  // namespace shoal::launch
