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

// Right-hand sides that are solved together, to share the loads of the factors.
constexpr int kColumnBlock = 4;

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
    load(args_.a, n_ * n_, a_);
    store_status(thread::lu_factor(matrix(), pivots_));
    store<T>(a_, n_ * n_, args_.result);
    store<int>(pivots_, n_, args_.result_pivots);
  }

  // Also `lu_solve`, if the call has pivots.
  void solve(Transpose transpose, Range columns) {
    load(args_.a, n_ * n_, a_);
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
    load(args_.a, n_ * n_, a_);
    Row<V> rows[kRoom];
    store_status(thread::gauss_jordan(matrix(), rows, pivots_));
    store<T>(a_, n_ * n_, args_.result);
  }

  // Also `slogdet`, if the call has room for a logarithm.
  void det() {
    load(args_.a, n_ * n_, a_);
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
  auto matrix() { return thread::view(a_, n_, n_); }

  template <class Stored = T, class Value>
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
    const bool is_contiguous = row_stride == kCount;
    const int runs = is_contiguous ? 1 : n_;
    const int length = is_contiguous ? n_ * kCount : kCount;
    V b[kRoom * kCount];
    for (int i = 0; i < runs; ++i) {
      gather(static_cast<const T*>(args_.b) + start + i * row_stride, lane_stride, length,
             &b[i * kCount]);
    }
    thread::lu_solve(matrix(), pivots_, thread::view(b, n_, Fixed<kCount>()), transpose);
    for (int i = 0; i < runs; ++i) {
      scatter(&b[i * kCount], length, static_cast<T*>(args_.result) + start + i * row_stride,
              lane_stride);
    }
  }

  // A lone matrix fills the lanes with its right-hand sides. Returns the first column left over.
  Int64 solve_across_lanes(Transpose transpose, Range columns) {
    constexpr int kWide = kFullWidth<T>;
    Int64 column = columns.begin;
    if (column + kWide > columns.end) return column;

    PackLu<T, kWide, Size> wide(args_, n_, first_);
    for (int i = 0; i < n_ * n_; ++i) wide.a_[i] = spread(a_[i]);
    for (int i = 0; i < n_; ++i) wide.pivots_[i] = spread(pivots_[i]);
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
  V a_[kRoom * kRoom];
  Index pivots_[kRoom];
};

}  // namespace shoal::cpu::SHOAL_ISA
