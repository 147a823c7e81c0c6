// The LU family with one matrix in each thread's registers.
#pragma once

#include "shoal/launch/thread_arrays.h"
#include "shoal/linalg/inverse/thread.h"
#include "shoal/linalg/lu/thread.h"
#include "shoal/linalg/lu/thread_permutation.h"
#include "shoal/linalg/lu/thread_solve.h"

namespace shoal::launch {

template <class Spec>
class ThreadLu {
  using T = typename Spec::T;
  using Work = Assignment<Spec>;
  static constexpr int N = Spec::N;

 public:
  SHOAL_INLINE ThreadLu(const Arguments& args, const Work& work)
      : args_(args), work_(work), arrays_(args, work) {}

  SHOAL_INLINE void lu_factor() {
    work_.store_scalar(args_.results[2], thread::lu_factor(arrays_.load_matrix(), pivots_));
    arrays_.store_matrix();
    pivot_tile().write_row(0, pivots_);
    work_.flush(pivot_tile(), args_.results[1]);
  }

  SHOAL_INLINE void lu_solve() {
    arrays_.prefetch_right_hand_sides(args_.operands[2]);
    work_.fetch(pivot_tile(), args_.operands[1]);
    const auto lu = arrays_.load_matrix();
    pivot_tile().read_row(0, pivots_);
    thread::accept_pivots<N>(lu, pivots_);
    solve_with(lu);
  }

  SHOAL_INLINE void solve() {
    arrays_.prefetch_right_hand_sides(args_.operands[1]);
    const auto a = arrays_.load_matrix();
    work_.store_scalar(args_.results[1], thread::lu_factor(a, pivots_));
    solve_with(a);
  }

  SHOAL_INLINE void inv() { gauss_jordan<InverseRow<T>>(); }
  SHOAL_INLINE void adjugate() { gauss_jordan<AdjugateRow<T>>(); }

  SHOAL_INLINE void det() {
    work_.store_scalar(args_.results[0], thread::determinant(arrays_.load_matrix()).value());
  }

  SHOAL_INLINE void slogdet() {
    const auto result = sign_and_log(thread::determinant(arrays_.load_matrix()));
    work_.store_scalar(args_.results[0], result.sign);
    work_.store_scalar(args_.results[1], result.log);
  }

  SHOAL_INLINE void pivots_to_permutation() {
    auto& permutation = Work::template shared<Use::kPermutation, ThreadTile<int, N>>();
    work_.fetch(pivot_tile(), args_.operands[0]);
    wave::finish_copies();
    thread::pivots_to_permutation(pivot_tile().row(0), permutation.row(0), N);
    work_.flush(permutation, args_.results[0]);
  }

 private:
  static SHOAL_INLINE auto& pivot_tile() {
    return Work::template shared<Use::kPivots, ThreadTile<int, N>>();
  }

  template <class M>
  SHOAL_INLINE void solve_with(M lu) {
    constexpr Trsms kTrsms = lu_trsms(Spec::kOptions.transpose);
    arrays_.solve([&](auto b) { thread::solve_with_factors(lu, pivots_, b, kTrsms); });
  }

  template <class Row>
  SHOAL_INLINE void gauss_jordan() {
    Row rows[N];
    work_.store_scalar(args_.results[1],
                       thread::gauss_jordan(arrays_.load_matrix(), rows, pivots_));
    arrays_.store_matrix();
  }

  const Arguments& args_;
  const Work& work_;
  ThreadArrays<Spec> arrays_;
  int pivots_[N];
};

}  // namespace shoal::launch
