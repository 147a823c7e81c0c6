// The view of a batch on a CPU, with an item for each lane of a Pack. See shoal/scope/view.h.
#pragma once

#include <algorithm>

#include "shoal/core/simd_transpose.h"
#include "shoal/scope/view.h"

namespace shoal::cpu::SHOAL_ISA {

template <class T, int W>
struct PackView : Window<T> {
  Int64 item_stride;
  int count;      // of the lanes that have an item. Only a team's moves allow fewer than all.
  bool has_next;  // whether a whole pack follows in the batch

  T* own() const { return this->data; }
  bool exists() const { return this->data != nullptr; }

  // The triangle that is not `needed` may be left unset.
  template <class... Types>
  void load(thread::Matrix<Types...> to, Uplo needed = Uplo::kMeanOfBoth) const {
    // From this size, skipping a triangle saves more than its ragged rows cost.
    constexpr int kSmallestRagged = 12;
    constexpr int kSegment =
        kSegmentLength<typename RealPack<thread::ValueOf<decltype(to)>>::Scalar>;
    const bool is_ragged = needed != Uplo::kMeanOfBoth && to.rows >= kSmallestRagged;
    for_each_row(to, !is_ragged, [&](int i, int length) {
      const int kept =
          (needed == Uplo::kLower ? i : to.rows - 1 - i) / kSegment * kSegment + kSegment;
      const int moved = is_ragged ? min(kept, length) : length;
      const int start = needed == Uplo::kUpper ? length - moved : 0;
      gather(this->data + i * this->stride + start, item_stride, moved, &to(i, start));
    });
    prefetch_next();
  }

  template <class... Types>
  void store(thread::Matrix<Types...> from) const {
    for_each_row(from, true, [&](int i, int length) {
      scatter(&from(i, 0), length, this->data + i * this->stride, item_stride);
    });
  }

  // Spare lanes get zeros, which need no iteration.
  template <class V>
  SHOAL_ONE_COPY void load(team::Matrix<V> to) const {
    if constexpr (W == 1) {
      for_each_entry([&](T* source, int i, int j) { gather(source, 0, 1, &to(i, j)); });
    } else {
      V buffer[kBufferLength];
      for_each_chunk([&](const T* source, int length, auto for_each_place) {
        gather_some(source, item_stride, length, count, buffer);
        for_each_place([&](int k, int i, int j) { to(i, j) = buffer[k]; });
      });
    }
  }

  SHOAL_ONE_COPY void store(auto scratch, auto entry) const {
    if constexpr (W == 1) {
      for_each_entry([&](T* target, int i, int j) {
        const Packed<T, 1> value = entry(scratch, i, j);
        scatter(&value, 1, target, 0);
      });
    } else {
      Packed<T, W> buffer[kBufferLength];
      for_each_chunk([&](T* target, int length, auto for_each_place) {
        for_each_place([&](int k, int i, int j) { buffer[k] = entry(scratch, i, j); });
        scatter_some(buffer, length, count, target, item_stride);
      });
    }
  }

  template <class V>
  void fetch(team::Matrix<V> to) const {
    for_each_row(rows_of(to), true, [&](int i, int length) {
      gather_some(this->data + i * this->stride, item_stride, length, count, &to(i, 0));
    });
    prefetch_next(kPrefetchBytes / sizeof(T));
  }
  // The other triangle may be left unset.
  template <class V>
  void fetch(team::Matrix<V> to, Uplo needed) const {
    if (count < W) return fetch(to);
    load(rows_of(to), needed);
  }
  void await() const {}
  template <class V>
  void flush(team::Matrix<V> from) const {
    for_each_row(rows_of(from), true, [&](int i, int length) {
      scatter_some(&from(i, 0), length, count, this->data + i * this->stride, item_stride);
    });
    prefetch_next(kPrefetchBytes / sizeof(T));
  }

  template <class V>
  SHOAL_ONE_COPY void fetch(team::Matrix<V> to, SubBlock part) const {
    const PackView inside = clip(part);
    for (int i = inside.columns < part.columns ? 0 : static_cast<int>(inside.rows); i < part.rows;
         ++i) {
      for (int j = i < inside.rows ? static_cast<int>(inside.columns) : 0; j < part.columns; ++j)
        to(i, j) = V(0);
    }
    inside.fetch(to);
  }
  template <class V>
  SHOAL_ONE_COPY void flush(team::Matrix<V> from, SubBlock part) const {
    clip(part).flush(from);
  }

  // A long item asks for the next pack a little at a time, which unlike a burst hides in its work.
  void foresee(Int64 first, Int64 count) const {
    if (!has_next) return;
    asm volatile("");  // or GCC finds no effect here, and drops the calls
    const T* const next = this->data + W * (item_stride + first);
    for (Int64 i = 0; i < W * count; i += kCacheLineBytes / sizeof(T))
      __builtin_prefetch(next + i, /*for writing*/ 0, /*locality*/ 2);
  }

  void set(auto value) const {
    if (exists()) scatter(&value, 1, this->data, 1);
  }

 private:
  static constexpr int kBufferLength = 64;

  template <class V>
  using RealPack = std::remove_cvref_t<decltype(real_part(std::declval<V>()))>;

  // What the window has of a part, which begins inside it or at its end.
  PackView clip(SubBlock part) const {
    PackView inside = *this;
    inside.has_next = false;
    inside.data += part.offset(*this, 0, 0);
    inside.rows = std::min<Int64>(this->rows - part.top, part.rows);
    inside.columns = std::min<Int64>(this->columns - part.left, part.columns);
    return inside;
  }

  auto rows_of(auto matrix) const {
    return thread::view(matrix.data, static_cast<int>(this->rows), static_cast<int>(this->columns),
                        matrix.row_stride);
  }

  // The hardware does not foresee the next pack, whose lanes are read in turn.
  void prefetch_next(Int64 least_distance = 0) const {
    if (!has_next || this->rows * this->columns != item_stride) return;
    const Int64 first = W * item_stride < least_distance ? least_distance : W * item_stride;
    for (Int64 i = first; i < first + W * item_stride; i += kCacheLineBytes / sizeof(T)) {
      __builtin_prefetch(this->data + i, /*for writing*/ 0, /*locality*/ 2);
    }
  }

  // Calls `move(row, length)` for each row, or once for them all if they lie end to end.
  void for_each_row(auto matrix, bool may_join, auto move) const {
    const int columns = matrix.columns;
    const bool joins = may_join && matrix.stride == columns && this->stride == columns;
    for (int i = 0; i < (joins ? 1 : matrix.rows); ++i)
      move(i, joins ? matrix.rows * columns : columns);
  }

  void for_each_entry(auto visit) const {
    const auto columns = static_cast<int>(this->columns);
    for (int i = 0; i < this->rows; ++i) {
      T* const row = this->data + i * this->stride;
      for (int j = 0; j < columns; ++j) visit(row + j, i, j);
    }
  }

  // Cuts the window into chunks that are contiguous, and fit in a buffer.
  void for_each_chunk(auto visit) const {
    const auto rows = static_cast<int>(this->rows);
    const auto columns = static_cast<int>(this->columns);
    const Int64 stride = this->stride;
    for (int i = 0, j = 0; i < rows;) {
      const int left = (stride == columns ? rows - i : 1) * columns - j;
      const int length = left < kBufferLength ? left : kBufferLength;
      visit(this->data + i * stride + j, length, [&](auto visit_entry) {
        for (int k = 0; k < length; ++k) {
          visit_entry(k, i, j);
          if (++j < columns) continue;
          j = 0;
          ++i;
        }
      });
    }
  }
};

}  // namespace shoal::cpu::SHOAL_ISA
