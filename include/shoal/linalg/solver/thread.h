// LU, Cholesky and triangular solves by one thread, or in each lane of a SIMD value.
//
// A solver is a scope, the sizes and options of an item, and scratch from its caller. Those of all
// scopes have the same methods, from which shoal/operations is written, but for those of an
// operation that a scope never runs. The arrays are views. The factors that a method returns are in
// the scratch, and last until the solver makes others.
#pragma once

#include "shoal/linalg/cholesky/thread.h"
#include "shoal/linalg/inverse/thread.h"
#include "shoal/linalg/lu/thread.h"
#include "shoal/linalg/lu/thread_solve.h"
#include "shoal/scope/view.h"

namespace shoal::thread {

template <class Size>
constexpr int kCapacity = 64;
template <int N>
constexpr int kCapacity<Fixed<N>> = N;

// `Size` is `Fixed` for a matrix in registers, or `int`. `kColumns` is as Spec::k.
template <class V, class Size, int kColumns>
class Solver {
  using Index = IndexOf<V>;
  static constexpr int kMostRows = kCapacity<Size>;
  static constexpr bool kIsInMemory = kIsSame<Size, int>;
  // Right-hand sides that are solved together, to share the loads of the factors.
  static constexpr int kColumnBlock = 4;

  struct Lu {
    Index status;
  };

 public:
  // For a fixed size. The matrix otherwise needs `stride(n)` entries for each row.
  struct Scratch {
    V a[kMostRows * kMostRows];
    Index pivots[kMostRows];
  };

  SHOAL_INLINE Solver(Size n, Options options, Scratch& scratch)
      : Solver(n, options, &scratch.a[0], &scratch.pivots[0]) {}
  SHOAL_INLINE Solver(Size n, Options options, V* matrix, Index* pivots)
      : a_(view(matrix, n, n, stride(n))), pivots_(pivots), options_(options) {}

  // Rows a power of two apart would compete for a few of the cache's sets.
  static SHOAL_INLINE Size stride(Size n) {
    if constexpr (kIsInMemory) n += n % 16 == 0 ? 1 : 0;
    return n;
  }

  SHOAL_INLINE void prefetch(auto /*b*/) const {}

  SHOAL_INLINE Lu getrf(auto a) const {
    load(a, Uplo::kMeanOfBoth);
    return {call([](Solver self) SHOAL_INLINE_LAMBDA { return lu_factor(self.a_, self.pivots_); })};
  }

  SHOAL_INLINE void store_status(Lu lu, auto status) const { status.set(lu.status); }

  SHOAL_INLINE Lu load_lu(auto lu, auto pivots) const {
    load(lu, Uplo::kMeanOfBoth);
    pivots.load(view(pivots_, Fixed<1>(), a_.rows));
    accept_pivots<kMostRows>(a_, pivots_);
    return {};
  }

  SHOAL_INLINE void store_lu(Lu /*factors*/, auto lu, auto pivots) const {
    store(lu);
    pivots.store(view(pivots_, Fixed<1>(), a_.rows));
  }

  SHOAL_INLINE void getrs(Lu /*factors*/, auto b, auto x) const {
    solve(lu_trsms(options_.transpose), pivots_, b, x);
  }

  SHOAL_INLINE void invert(auto a, auto inverse, auto status) const {
    const Index found = eliminate<InverseRow<V>>(a);
    store(inverse);
    status.set(found);
  }

  SHOAL_INLINE void adjugate(auto a, auto result) const {
    eliminate<AdjugateRow<V>>(a);
    store(result);
  }

  SHOAL_INLINE void scaled_inverse_transpose(auto a, auto scale, auto result) const {
    V factor;
    scale.load(view(&factor, Fixed<1>(), Fixed<1>()));
    eliminate<InverseRow<V>>(a);
    for_each_entry(a_, [&](int i, int j) {
      if (j > i) return;
      const V lower = a_(i, j) * factor;
      a_(i, j) = a_(j, i) * factor;
      a_(j, i) = lower;
    });
    store(result);
  }

  SHOAL_INLINE Scaled<V> determinant(auto a) const {
    load(a, Uplo::kMeanOfBoth);
    return call([](Solver self) SHOAL_INLINE_LAMBDA { return thread::determinant(self.a_); });
  }

  // The status stands for the factor.
  SHOAL_INLINE Index potrf(auto a, auto status) const {
    load(a, options_.uplo);
    const Index found =
        call([](Solver self) SHOAL_INLINE_LAMBDA { return cholesky(self.a_, self.options_.uplo); });
    status.set(found);
    return found;
  }

  SHOAL_INLINE void store_cholesky(Index status, auto factor) const {
    arrange_factor(a_, options_.triangle, status);
    store(factor);
  }

  SHOAL_INLINE void potrs(Index /*status*/, auto b, auto x) const {
    solve(cholesky_trsms(Triangle::kLower), nullptr, b, x);
  }

  template <Triangles kTriangles>
  SHOAL_INLINE void trsm(auto a, auto b, auto x) const {
    load(a, options_.triangle == Triangle::kLower ? Uplo::kLower : Uplo::kUpper);
    solve(triangular_trsms(kTriangles, options_), nullptr, b, x);
  }

 private:
  // Returns `work(*this)`. Only a matrix in registers needs that inlined.
  SHOAL_INLINE auto call(auto work) const {
    if constexpr (kIsInMemory) {
      return call_one_copy(*this, work);
    } else {
      return work(*this);
    }
  }
  // By value, they would be copied in wider loads than the stores that made them, and stall.
  static SHOAL_ONE_COPY auto call_one_copy(const Solver& self, const auto& work) {
    return work(self);
  }

  SHOAL_INLINE void load(auto a, Uplo needed) const {
    call([=](Solver self) SHOAL_INLINE_LAMBDA { a.load(self.a_, needed); });
  }
  SHOAL_INLINE void store(auto result) const {
    call([=](Solver self) SHOAL_INLINE_LAMBDA { result.store(self.a_); });
  }

  template <class Row>
  SHOAL_INLINE Index eliminate(auto a) const {
    Row rows[kMostRows];
    load(a, Uplo::kMeanOfBoth);
    return gauss_jordan(a_, &rows[0], pivots_);
  }

  SHOAL_INLINE void solve(Trsms trsms, const Index* pivots, auto b, auto x) const {
    if constexpr (kColumns != Spec::kAny) {
      solve_block<kColumns>(trsms, pivots, b, x);
    } else {
      call([=](Solver self) SHOAL_INLINE_LAMBDA {
        const Layout layout = self.options_.layout;
        const auto solve_from = [&]<int kCount>(Int64 first) {
          self.template solve_block<kCount>(trsms, pivots, some_sides(b, layout, first, kCount),
                                            some_sides(x, layout, first, kCount));
        };
        const Int64 count = count_sides(b, layout);
        Int64 j = 0;
        for (; j + kColumnBlock <= count; j += kColumnBlock) {
          // Only a view of all the columns asks for the next item's by itself.
          if (count > kColumnBlock) {
            b.foresee(j * self.a_.rows, kColumnBlock * self.a_.rows);
            x.foresee(j * self.a_.rows, kColumnBlock * self.a_.rows);
          }
          solve_from.template operator()<kColumnBlock>(j);
        }
        if (j + 2 <= count) solve_from.template operator()<2>(j);
        if (count % 2 == 1) solve_from.template operator()<1>(count - 1);
      });
    }
  }

  template <int kCount>
  SHOAL_INLINE void solve_block(const Trsms& trsms, const Index* pivots, auto b, auto x) const {
    V values[kMostRows * kCount];
    V transposed[kMostRows * kCount];
    const auto columns = view(&values[0], a_.rows, Fixed<kCount>());
    const auto rows = view(kCount == 1 ? &values[0] : &transposed[0], Fixed<kCount>(), a_.rows);
    const bool are_rows = options_.layout == Layout::kRows;
    are_rows ? b.load(rows) : b.load(columns);
    if (are_rows && kCount > 1)
      for_each_entry(columns, [&](int i, int j) { columns(i, j) = rows(j, i); });
    solve_with_factors(a_, pivots, columns, trsms);
    if (are_rows && kCount > 1)
      for_each_entry(columns, [&](int i, int j) { rows(j, i) = columns(i, j); });
    are_rows ? x.store(rows) : x.store(columns);
  }

  Matrix<V, Size, Size, Size> a_;
  Index* pivots_;
  Options options_;
};

}  // namespace shoal::thread
