// Moves W consecutive matrices and their right-hand sides between memory and the lanes of packs.
#pragma once

#include "linalg/cpu/kernels.h"
#include "runtime/cpu/transpose.h"
#include "shoal/linalg/lu/thread_solve.h"

namespace shoal::cpu::SHOAL_ISA {

template <class Size>
constexpr int kCapacity = linalg::kLargestSmallSize;
template <int N>
constexpr int kCapacity<Fixed<N>> = N;

// Right-hand sides that are solved together, to share the loads of the factors.
constexpr int kColumnBlock = 4;

// From this size, skipping an unused triangle saves more than its ragged rows cost.
constexpr int kSmallestRaggedSize = 12;

// Calls `move(row, length)` for each row, or once for them all if they lie end to end.
template <class Move>
void for_each_chunk(int rows, int columns, bool is_contiguous, Move move) {
  const int chunks = is_contiguous ? 1 : rows;
  for (int row = 0; row < chunks; ++row) move(row, is_contiguous ? rows * columns : columns);
}

// How to go from factors to solutions.
struct Substitution {
  const void* b;
  Trsms trsms;
  bool has_pivots;
  Layout layout;
};

// `Size` is `int`, or `Fixed` for matrices that live in registers and have one right-hand side.
template <class T, int W, class Size>
class PackArrays {
 public:
  using Stored = T;
  using V = Packed<T, W>;
  using Index = IndexOf<V>;
  static constexpr int kMostRows = kCapacity<Size>;

  PackArrays(const launch::Arguments& args, Size n, Int64 first)
      : args_(args), n_(n), first_(first) {}

  const launch::Arguments& arguments() const { return args_; }
  auto matrix() { return thread::view(a_, n_, n_, stride()); }
  Index* pivots() { return pivots_; }

  // The triangle that `uplo` leaves out may be left unset.
  auto load_matrix(Uplo uplo = Uplo::kMeanOfBoth) {
    const T* source = static_cast<const T*>(args_.operands[0]) + first_ * n_ * n_;
    const bool is_ragged = uplo != Uplo::kMeanOfBoth && n_ >= kSmallestRaggedSize;
    for_each_chunk(n_, n_, stride() == n_ && !is_ragged, [&](int row, int length) {
      constexpr int kSegment = kSegmentLength<ScalarOf<T>>;
      const int kept = (uplo == Uplo::kLower ? row : n_ - 1 - row) / kSegment * kSegment + kSegment;
      const int count = is_ragged ? min(kept, length) : length;
      const int start = uplo == Uplo::kUpper ? length - count : 0;
      gather(source + row * n_ + start, n_ * n_, count, &matrix()(row, start));
    });
    // The hardware does not foresee the next pack, whose lanes are read in turn.
    if (first_ + Int64{2} * W <= args_.batch) {
      const int length = W * n_ * n_;
      for (int i = length; i < 2 * length; i += kCacheLineBytes / sizeof(T)) {
        __builtin_prefetch(source + i, /*for writing*/ 0, /*locality*/ 2);
      }
    }
    return matrix();
  }

  void store_matrix() {
    T* target = static_cast<T*>(args_.results[0]) + first_ * n_ * n_;
    for_each_chunk(n_, n_, stride() == n_, [&](int row, int length) {
      scatter(&matrix()(row, 0), length, target + row * n_, n_ * n_);
    });
  }

  void load_pivots() {
    gather(static_cast<const int*>(args_.operands[1]) + first_ * n_, n_, n_, pivots_);
  }
  void store_pivots() const {
    scatter(pivots_, n_, static_cast<int*>(args_.results[1]) + first_ * n_, n_);
  }

  // Stores each lane's value in an array with one for each matrix, if that array is wanted.
  template <class Scalar, class Value>
  void store_scalar(void* array, Value value) const {
    if (array != nullptr) scatter(&value, 1, static_cast<Scalar*>(array) + first_, 1);
  }

  void store_status(int result, Index status) const {
    store_scalar<int>(args_.results[result], status);
  }

  // Solves for these right-hand sides, with the matrix and the pivots as factors.
  void solve(const Substitution& how, Range columns) {
    if constexpr (std::is_same_v<Size, int>) {
      const Strides strides = strides_of(how.layout);
      Int64 column = columns.begin;
      for (; column + kColumnBlock <= columns.end; column += kColumnBlock) {
        solve_in_memory<kColumnBlock>(how, column, strides);
      }
      for (; column < columns.end; ++column) solve_in_memory<1>(how, column, strides);
    } else {
      solve_block<1>(how, 0, {.matrix = n_, .row = 1, .column = 1});
    }
  }

 private:
  // Distances in b.
  struct Strides {
    Int64 matrix;
    Int64 row;
    Int64 column;
  };

  Strides strides_of(Layout layout) const {
    const Int64 matrix = n_ * args_.columns;
    if (layout == Layout::kRows) return {.matrix = matrix, .row = 1, .column = n_};
    return {.matrix = matrix, .row = args_.columns, .column = 1};
  }

  // Rows a power of two apart would compete for a few of the cache's sets.
  Size stride() const {
    if constexpr (std::is_same_v<Size, int>) {
      return n_ % 16 == 0 ? n_ + 1 : n_;
    } else {
      return n_;
    }
  }

  // Each lane takes `kCount` columns.
  template <int kCount>
  void solve_block(const Substitution& how, Int64 column, Strides strides) {
    const Int64 start = first_ * strides.matrix + column * strides.column;
    const T* source = static_cast<const T*>(how.b) + start;
    T* target = static_cast<T*>(args_.results[0]) + start;
    V values[kMostRows * kCount];
    V rows[kMostRows * kCount];
    const auto b = thread::view(values, n_, Fixed<kCount>());

    // Right-hand sides that are rows lie end to end, and are transposed once they are in packs.
    const bool is_by_rows = kCount > 1 && strides.column != 1;
    V* const moved = is_by_rows ? rows : values;
    const bool is_contiguous = is_by_rows || strides.row == kCount;
    for_each_chunk(n_, kCount, is_contiguous, [&](int row, int length) {
      gather(source + row * strides.row, strides.matrix, length, moved + row * kCount);
    });
    for (int i = 0; is_by_rows && i < n_; ++i) {
      for (int c = 0; c < kCount; ++c) b(i, c) = rows[c * n_ + i];
    }
    thread::solve_with_factors(matrix(), how.has_pivots ? pivots_ : nullptr, b, how.trsms);
    for (int i = 0; is_by_rows && i < n_; ++i) {
      for (int c = 0; c < kCount; ++c) rows[c * n_ + i] = b(i, c);
    }
    for_each_chunk(n_, kCount, is_contiguous, [&](int row, int length) {
      scatter(moved + row * kCount, length, target + row * strides.row, strides.matrix);
    });
  }

  // One copy of this serves every caller, which halves the time that the build takes.
  template <int kCount>
  [[gnu::flatten, gnu::noinline]] void solve_in_memory(const Substitution& how, Int64 column,
                                                       Strides strides) {
    solve_block<kCount>(how, column, strides);
  }

  const launch::Arguments& args_;
  Size n_;
  Int64 first_;
  V a_[kMostRows * (kMostRows + 1)];
  Index pivots_[kMostRows];
};

}  // namespace shoal::cpu::SHOAL_ISA
