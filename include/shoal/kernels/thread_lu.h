// The LU family with one matrix in each thread's registers.
#pragma once

#include "shoal/kernels/assignment.h"
#include "shoal/thread/gauss_jordan.h"
#include "shoal/thread/lu.h"
#include "shoal/thread/lu_solve.h"

namespace shoal::kernels {

template <class Spec>
class ThreadLu {
  using T = typename Spec::T;
  using Work = Assignment<Spec>;
  static constexpr int N = Spec::N;
  static constexpr int kColumns = Spec::kColumns;
  static_assert(Spec::kLanes == 1 && kColumns > 0);

  // To its tile, a thread's whole array is one row.
  template <class Value, int kLength>
  using Tile = group::Tile<Value, 1, kLength, 1>;

 public:
  SHOAL_INLINE ThreadLu(const Arguments& args, const Work& work) : args_(args), work_(work) {}

  SHOAL_INLINE void lu_factor() {
    load_matrix();
    work_.store_scalar(args_.status, thread::lu_factor(matrix(), pivots_));
    store(a_, a_tile(), args_.result);
    store(pivots_, pivot_tile(), args_.result_pivots);
  }

  SHOAL_INLINE void lu_solve() {
    work_.fetch(b_tile(), args_.b);
    work_.fetch(pivot_tile(), args_.pivots);
    load_matrix();
    pivot_tile().read_row(0, pivots_);
    thread::poison_invalid_pivots(matrix(), pivots_);
    solve_with_factors();
  }

  SHOAL_INLINE void solve() {
    work_.fetch(b_tile(), args_.b);
    load_matrix();
    work_.store_scalar(args_.status, thread::lu_factor(matrix(), pivots_));
    solve_with_factors();
  }

  SHOAL_INLINE void inv() { gauss_jordan<InverseRow<T>>(); }
  SHOAL_INLINE void adjugate() { gauss_jordan<AdjugateRow<T>>(); }

  SHOAL_INLINE void det() {
    load_matrix();
    work_.store_scalar(args_.result, thread::determinant(matrix()).value());
  }

  SHOAL_INLINE void slogdet() {
    load_matrix();
    const auto result = sign_and_log(thread::determinant(matrix()));
    work_.store_scalar(args_.result, result.sign);
    work_.store_scalar(args_.result_log, result.log);
  }

 private:
  static SHOAL_INLINE auto& a_tile() {
    return Work::template shared<Use::kMatrix, Tile<T, N * N>>();
  }
  static SHOAL_INLINE auto& b_tile() {
    return Work::template shared<Use::kRightHandSides, Tile<T, N * kColumns>>();
  }
  static SHOAL_INLINE auto& pivot_tile() {
    return Work::template shared<Use::kPivots, Tile<int, N>>();
  }

  SHOAL_INLINE auto matrix() { return thread::view(a_, Fixed<N>(), Fixed<N>()); }

  // Also completes the fetches begun before it.
  SHOAL_INLINE void load_matrix() {
    work_.fetch(a_tile(), args_.a);
    wave::finish_copies();
    a_tile().read_row(0, a_);
  }

  template <class Value, int kLength>
  SHOAL_INLINE void store(const Value (&values)[kLength], Tile<Value, kLength>& tile, void* array) {
    tile.write_row(0, values);
    work_.flush(tile, array);
  }

  SHOAL_INLINE void solve_with_factors() {
    T b[N * kColumns];
    b_tile().read_row(0, b);
    thread::lu_solve(matrix(), pivots_, thread::view(b, Fixed<N>(), Fixed<kColumns>()),
                     Spec::kTranspose);
    store(b, b_tile(), args_.result);
  }

  template <class Row>
  SHOAL_INLINE void gauss_jordan() {
    load_matrix();
    Row rows[N];
    work_.store_scalar(args_.status, thread::gauss_jordan(matrix(), rows, pivots_));
    store(a_, a_tile(), args_.result);
  }

  const Arguments& args_;
  const Work& work_;
  T a_[N * N];
  int pivots_[N];
};

}  // namespace shoal::kernels
