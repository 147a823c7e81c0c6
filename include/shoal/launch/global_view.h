// The view of a batch in a GPU's global memory. See shoal/scope/view.h.
#pragma once

#include "shoal/core/chunk.h"
#include "shoal/scope/group/group.h"
#include "shoal/scope/view.h"

namespace shoal::launch {

// The consecutive items of a wave, or the one item of a block. All its threads move them together,
// so that adjacent threads touch adjacent addresses. `Team` shares one item, and `kIsOnChip` says
// whether its scratch is in shared memory.
template <class T, class Team, bool kIsOnChip>
struct GlobalView : Window<T> {
  static constexpr bool kIsGlobal = true;
  static constexpr int kThreads = Team::kLanes > wave::kWidth ? Team::kLanes : wave::kWidth;
  static constexpr int kItems = kThreads / Team::kLanes;

  Int64 item_stride;
  int count;           // of the items that exist. The other teams only keep step.
  int scratch_stride;  // from one team to the next

  SHOAL_INLINE T* own() const { return this->data + member() * item_stride; }
  SHOAL_INLINE bool exists() const { return member() < count; }

  // Teams past the batch's end get zeros, which need no iteration.
  template <class V>
  SHOAL_INLINE void load(team::Matrix<V> to) const {
    begin_load(to);
    if (kItems > 1 && !exists()) {
      const auto columns = static_cast<int>(this->columns);
      team::for_each<Team>(0, static_cast<int>(this->rows) * columns,
                           [&](int k) { to(k / columns, k % columns) = V{}; });
    }
    await();
  }

  template <class V>
  SHOAL_INLINE void begin_load(team::Matrix<V> to) const {
    for_each_entry(to, [&](team::Matrix<V> each, int i, int j, T* source) {
      if constexpr (kIsOnChip) {
        wave::start_copy(&each(i, j), source);
      } else {
        each(i, j) = *source;
      }
    });
  }

  SHOAL_INLINE void await() const {
    if constexpr (kIsOnChip) wave::finish_copies();
    Team::sync();
  }

  SHOAL_INLINE void foresee(Int64 /*first*/, Int64 /*count*/) const {}

  SHOAL_INLINE void store(auto scratch, auto entry) const {
    for_each_entry(scratch,
                   [&](auto each, int i, int j, T* target) { *target = entry(each, i, j); });
    Team::sync();
  }

  template <class V>
  SHOAL_INLINE void fetch(team::Matrix<V> to) const {
    in_chunks<const Chunk<V, kChunkBytes / sizeof(V)>>(
        to, [](auto view, auto matrix) { view.begin_load(matrix); });
  }

  template <class V>
  SHOAL_INLINE void flush(team::Matrix<V> from) const {
    in_chunks<Chunk<V, kChunkBytes / sizeof(V)>>(
        from, [](auto view, auto matrix) { view.store(matrix, AsItIs{}); });
  }

  template <class V>
  SHOAL_INLINE void fetch(team::Matrix<V> to, SubBlock part) const {
    const auto copy = [&](V& entry, Int64 offset) {
      if constexpr (kIsOnChip) {
        wave::start_copy<V>(&entry, this->data + offset);
      } else {
        entry = this->data[offset];
      }
    };
    for_each_entry(to, part, copy, [](V& entry, Int64) { entry = V(0); });
  }

  template <class V>
  SHOAL_INLINE void flush(team::Matrix<V> from, SubBlock part) const {
    for_each_entry(
        from, part, [&](V entry, Int64 offset) { this->data[offset] = entry; }, [](V, Int64) {});
    Team::sync();
  }

  SHOAL_INLINE void set(auto value) const {
    if (exists() && Team::lane() == 0) *own() = value;
  }

  SHOAL_INLINE void fetch(auto& tile) const { tile.fetch(this->data, count); }
  template <Triangle kTriangle>
  SHOAL_INLINE void fetch_triangle(auto& tile) const {
    tile.template fetch_triangle<kTriangle>(this->data, count);
  }
  SHOAL_INLINE void flush(auto& tile) const { tile.flush(this->data, count); }

 private:
  static SHOAL_INLINE int member() {
    return kItems == 1 ? 0 : static_cast<int>(static_cast<unsigned>(wave::lane()) / Team::kLanes);
  }

  // Calls `move(view, matrix)`, with chunks for entries if the sizes allow. They are all constants.
  template <class Entry, class V>
  SHOAL_INLINE void in_chunks(team::Matrix<V> matrix, auto move) const {
    constexpr int kLength = sizeof(Entry) / sizeof(V);
    using Wide = Chunk<V, kLength>;
    const bool is_dense = matrix.row_stride == this->columns;
    const Int64 length = is_dense ? item_stride : this->columns;
    if ((length | scratch_stride | (is_dense ? 0 : matrix.row_stride)) % kLength != 0)
      return move(*this, matrix);
    move(GlobalView<Entry, Team, kIsOnChip>{{reinterpret_cast<Entry*>(this->data),
                                             is_dense ? 1 : this->rows, length / kLength},
                                            item_stride / kLength,
                                            count,
                                            scratch_stride / kLength},
         team::Matrix<Wide>{reinterpret_cast<Wide*>(matrix.data), matrix.row_stride / kLength, 1});
  }

  // A thread takes one place in the part for every item. Their addresses are constants apart, so
  // that a copy is one instruction.
  template <class V>
  SHOAL_INLINE void for_each_entry(team::Matrix<V> matrix, SubBlock part, auto inside,
                                   auto outside) const {
    const int size = part.rows * part.columns;
    const auto thread = static_cast<int>(static_cast<unsigned>(block::thread()) % kThreads);
    const int at_once = size < kThreads ? kThreads / size : 1;
    const int first_item = at_once > 1 ? thread / size : 0;
    const auto first = matrix.shifted(-member() * scratch_stride);
    SHOAL_NO_UNROLL
    for (int k = thread - first_item * size; k < size && first_item < at_once; k += kThreads) {
      const int i = k / part.columns;
      const int j = k % part.columns;
      V* const entry = &first.shifted(first_item * scratch_stride)(i, j);
      const Int64 offset = part.offset(*this, i, j) + first_item * item_stride;
      const auto visit_items = [&](auto visit) {
        SHOAL_NO_UNROLL
        for (int step = 0; first_item + step < count; step += at_once)
          visit(entry[step * scratch_stride], offset + step * item_stride);
      };
      if (!part.has(*this, i, j)) {
        visit_items(outside);
      } else if (count < kItems) {
        visit_items(inside);
      } else {
        SHOAL_UNROLL
        for (int step = 0; step < kItems; step += at_once) {
          if (step + at_once <= kItems || first_item + step < kItems)
            inside(entry[step * scratch_stride], offset + step * item_stride);
        }
      }
    }
  }

  // Calls `visit(scratch, i, j, address)` with the scratch of each item that exists.
  SHOAL_INLINE void for_each_entry(auto scratch, auto visit) const {
    const auto columns = static_cast<unsigned>(this->columns);
    const auto rows = static_cast<unsigned>(this->rows);
    const int items = kItems == 1 ? 1 : count;
    const auto first = scratch.shifted(-member() * scratch_stride);
    if (kThreads % columns == 0 && rows * columns % kThreads == 0) {
      // A thread keeps to one column. With signed indices, the compiler sees that its addresses are
      // constants apart.
      const unsigned thread = static_cast<unsigned>(block::thread()) % kThreads;
      const auto top = static_cast<int>(thread / columns);
      const auto j = static_cast<int>(thread % columns);
      const auto step = static_cast<int>(kThreads / columns);
      const auto height = static_cast<int>(rows);
      T* own = this->data + top * this->stride + j;
      SHOAL_UNROLL_BY(kItems > 8 ? 4 : 1)
      for (int item = 0; item < items; ++item, own += rows * this->stride) {
        const auto each = first.shifted(item * scratch_stride);
        SHOAL_UNROLL_BY(8)
        for (int i = 0; i < height; i += step) visit(each, top + i, j, own + i * this->stride);
      }
      return;
    }
    SHOAL_UNROLL_SOME
    for (unsigned k = static_cast<unsigned>(block::thread()) % kThreads; k < items * rows * columns;
         k += kThreads) {
      const unsigned line = k / columns;
      const auto item = static_cast<int>(kItems == 1 ? 0 : line / rows);
      const Int64 offset = this->stride == this->columns ? k : line * this->stride + k % columns;
      visit(first.shifted(item * scratch_stride), static_cast<int>(line - item * rows),
            static_cast<int>(k % columns), this->data + offset);
    }
  }
};

}  // namespace shoal::launch
