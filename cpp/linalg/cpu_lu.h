// The LU family on W consecutive matrices, one in each lane of a pack.
#pragma once

#include "cpu/transpose.h"
#include "linalg/cpu_kernels.h"
#include "shoal/thread/gauss_jordan.h"
#include "shoal/thread/lu.h"
#include "shoal/thread/lu_solve.h"

namespace shoal::cpu::SHOAL_ISA {

template <class T, int W>
using Packed = std::conditional_t<std::is_floating_point_v<T>, Pack<ScalarOf<T>, W>,
                                  Complex<Pack<ScalarOf<T>, W>>>;

template <class T>
constexpr int kFullWidth = kVectorBytes / sizeof(ScalarOf<T>);

template <class Size>
constexpr int kCapacity = linalg::kLargestSize;
template <int N>
constexpr int kCapacity<Fixed<N>> = N;

constexpr int kCacheLineBytes = 64;

// Right-hand sides that are solved together, to share the loads of the factors.
constexpr int kColumnBlock = 4;

// Calls `move(row, length)` for each row, or once for them all if they lie end to end.
template <class Move>
void for_each_run(int rows, int columns, bool is_contiguous, Move move) {
  const int runs = is_contiguous ? 1 : rows;
  for (int row = 0; row < runs; ++row) move(row, is_contiguous ? rows * columns : columns);
}

// `Size` is `int`, or `Fixed` for matrices that live in registers and have one right-hand side.
template <class T, int W, class Size>
class PackLu {
  using V = Packed<T, W>;
  using Index = IndexOf<V>;
  static constexpr int kRoom = kCapacity<Size>;

  template <class, int, class>
  friend class PackLu;

 public:
  PackLu(const kernels::Arguments& args, Size n, Int64 first) : args_(args), n_(n), first_(first) {}

  void lu_factor() {
    load_matrix();
    store_status(thread::lu_factor(matrix(), pivots_));
    store_matrix();
    store<int>(pivots_, n_, args_.result_pivots);
  }

  // Also `lu_solve`, if the call has pivots.
  void solve(Transpose transpose, Range columns) {
    load_matrix();
    if (args_.pivots == nullptr) {
      const Index status = thread::lu_factor(matrix(), pivots_);
      if (columns.begin == 0) store_status(status);
    } else {
      load<int>(args_.pivots, n_, pivots_);
      thread::poison_invalid_pivots(matrix(), pivots_);
    }

    if constexpr (std::is_same_v<Size, int>) {
      if constexpr (W == 1) columns.begin = solve_across_lanes(transpose, columns);
      const Int64 lane_stride = n_ * args_.columns;
      Int64 column = columns.begin;
      for (; column + kColumnBlock <= columns.end; column += kColumnBlock) {
        solve_block<kColumnBlock>(transpose, column, args_.columns, lane_stride);
      }
      for (; column < columns.end; ++column) {
        solve_block<1>(transpose, column, args_.columns, lane_stride);
      }
    } else {
      solve_block<1>(transpose, 0, 1, n_);
    }
  }

  template <template <class> class Row>
  void gauss_jordan() {
    load_matrix();
    Row<V> rows[kRoom];
    store_status(thread::gauss_jordan(matrix(), rows, pivots_));
    store_matrix();
  }

  // Also `slogdet`, if the call has room for a logarithm.
  void det() {
    load_matrix();
    const Scaled<V> determinant = thread::determinant(matrix());
    if (args_.result_log == nullptr) {
      const V value = determinant.value();
      store<T>(&value, 1, args_.result);
    } else {
      const SignAndLog<V> result = sign_and_log(determinant);
      store<T>(&result.sign, 1, args_.result);
      store<RealOf<T>>(&result.log, 1, args_.result_log);
    }
  }

 private:
  // Rows a power of two apart would compete for a few of the cache's sets.
  Size stride() const {
    if constexpr (std::is_same_v<Size, int>) {
      return n_ % 16 == 0 ? n_ + 1 : n_;
    } else {
      return n_;
    }
  }

  auto matrix() { return thread::view(a_, n_, n_, stride()); }

  void load_matrix() {
    const T* source = static_cast<const T*>(args_.a) + first_ * n_ * n_;
    for_each_run(n_, n_, stride() == n_, [&](int row, int length) {
      gather(source + row * n_, n_ * n_, length, &matrix()(row, 0));
    });
    // The hardware does not foresee the next pack, whose lanes are read in turn.
    if (first_ + Int64{2} * W > args_.batch) return;
    const int length = W * n_ * n_;
    for (int i = length; i < 2 * length; i += kCacheLineBytes / sizeof(T)) {
      __builtin_prefetch(source + i, /*for writing*/ 0, /*locality*/ 2);
    }
  }

  void store_matrix() {
    T* target = static_cast<T*>(args_.result) + first_ * n_ * n_;
    for_each_run(n_, n_, stride() == n_, [&](int row, int length) {
      scatter(&matrix()(row, 0), length, target + row * n_, n_ * n_);
    });
  }

  template <class Stored, class Value>
  void load(const void* array, int length, Value* packs) const {
    gather(static_cast<const Stored*>(array) + first_ * length, length, length, packs);
  }

  template <class Stored, class Value>
  void store(const Value* packs, int length, void* array) const {
    scatter(packs, length, static_cast<Stored*>(array) + first_ * length, length);
  }

  void store_status(Index status) const {
    if (args_.status != nullptr) store<int>(&status, 1, args_.status);
  }

  // Each lane takes `kCount` columns, which begin `lane_stride` after those of the lane before.
  template <int kCount>
  void solve_block(Transpose transpose, Int64 column, Int64 row_stride, Int64 lane_stride) {
    const Int64 start = first_ * n_ * row_stride + column;
    const T* source = static_cast<const T*>(args_.b) + start;
    T* target = static_cast<T*>(args_.result) + start;
    V values[kRoom * kCount];
    const auto b = thread::view(values, n_, Fixed<kCount>());
    for_each_run(n_, kCount, row_stride == kCount, [&](int row, int length) {
      gather(source + row * row_stride, lane_stride, length, &b(row, 0));
    });
    thread::lu_solve(matrix(), pivots_, b, transpose);
    for_each_run(n_, kCount, row_stride == kCount, [&](int row, int length) {
      scatter(&b(row, 0), length, target + row * row_stride, lane_stride);
    });
  }

  // A lone matrix fills the lanes with its right-hand sides. Returns the first column left over.
  Int64 solve_across_lanes(Transpose transpose, Range columns) {
    constexpr int kWide = kFullWidth<T>;
    Int64 column = columns.begin;
    if (column + kWide > columns.end) return column;

    PackLu<T, kWide, Size> wide(args_, n_, first_);
    for (int i = 0; i < n_; ++i) {
      for (int j = 0; j < n_; ++j) wide.matrix()(i, j) = spread(matrix()(i, j));
      wide.pivots_[i] = spread(pivots_[i]);
    }
    for (; column + Int64{kWide} * kColumnBlock <= columns.end;
         column += Int64{kWide} * kColumnBlock) {
      wide.template solve_block<kColumnBlock>(transpose, column, args_.columns, kColumnBlock);
    }
    for (; column + kWide <= columns.end; column += kWide) {
      wide.template solve_block<1>(transpose, column, args_.columns, 1);
    }
    return column;
  }

  template <class S>
  static Pack<S, kFullWidth<T>> spread(Pack<S, 1> x) {
    return Pack<S, kFullWidth<T>>(x[0]);
  }

  template <class S>
  static Complex<Pack<S, kFullWidth<T>>> spread(Complex<Pack<S, 1>> z) {
    return {spread(z.re), spread(z.im)};
  }

  const kernels::Arguments& args_;
  Size n_;
  Int64 first_;
  V a_[kRoom * (kRoom + 1)];
  Index pivots_[kRoom];
};

}  // namespace shoal::cpu::SHOAL_ISA
