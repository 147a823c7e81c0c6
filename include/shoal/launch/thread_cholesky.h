// The Cholesky family with one matrix in each thread's registers.
#pragma once

#include "shoal/blas/trsm/thread.h"
#include "shoal/launch/thread_arrays.h"
#include "shoal/linalg/cholesky/thread.h"

namespace shoal::launch {

template <class Spec>
class ThreadCholesky {
  using Work = Assignment<Spec>;

 public:
  SHOAL_INLINE ThreadCholesky(const Arguments& args, const Work& work)
      : args_(args), work_(work), arrays_(args, work) {}

  SHOAL_INLINE void cholesky() {
    const auto a = arrays_.load_matrix();
    const int status = thread::cholesky(a, Spec::kOptions.uplo);
    thread::arrange_factor(a, Spec::kOptions.triangle, status);
    work_.store_scalar(args_.results[1], status);
    arrays_.store_matrix();
  }

  SHOAL_INLINE void cho_solve() { substitute<cholesky_trsms(Spec::kOptions.triangle)>(load()); }

  SHOAL_INLINE void solve_pos() {
    const auto a = load();
    work_.store_scalar(args_.results[1], thread::cholesky(a, Spec::kOptions.uplo));
    substitute<cholesky_trsms(Triangle::kLower)>(a);
  }

  SHOAL_INLINE void solve_triangular() { substitute<triangular_trsms(Spec::kOptions)>(load()); }

 private:
  SHOAL_INLINE auto load() {
    arrays_.prefetch_right_hand_sides(args_.operands[1]);
    return arrays_.load_matrix();
  }

  template <Trsms kTrsms, class M>
  SHOAL_INLINE void substitute(M a) {
    arrays_.solve([&](auto b) { thread::substitute(a, b, kTrsms); });
  }

  const Arguments& args_;
  const Work& work_;
  ThreadArrays<Spec> arrays_;
};

}  // namespace shoal::launch
