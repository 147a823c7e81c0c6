// The Cholesky family with one matrix in the registers of a group of lanes.
#pragma once

#include "shoal/launch/group_solver.h"
#include "shoal/linalg/cholesky/group.h"

namespace shoal::launch {

template <class Spec>
class GroupCholesky {
  using Work = Assignment<Spec>;
  using Solver = GroupSolver<Spec>;

 public:
  SHOAL_INLINE GroupCholesky(const Arguments& args, const Work& work) : args_(args), work_(work) {}

  SHOAL_INLINE void cholesky() {
    factor(Spec::kOptions.triangle);
    work_.flush(Work::matrix_tile(), args_.results[0]);
  }

  SHOAL_INLINE void cho_solve() { load_and_substitute<cholesky_trsms(Spec::kOptions.triangle)>(); }

  SHOAL_INLINE void solve_pos() {
    Solver::prefetch(args_.operands[1], work_);
    factor(Triangle::kLower);
    Solver::template solve<cholesky_trsms(Triangle::kLower)>(args_, args_.operands[1], work_,
                                                             InOrder());
  }

  SHOAL_INLINE void solve_triangular() { load_and_substitute<triangular_trsms(Spec::kOptions)>(); }

 private:
  // Leaves the factor in the matrix's tile.
  SHOAL_INLINE void factor(Triangle triangle) {
    group::Cholesky<typename Spec::T, Spec::N, Spec::kLanes> a(work_.load_matrix_tile(args_),
                                                               Spec::kOptions.uplo);
    work_.store_scalar(args_.results[1], a.factor(Work::matrix_tile()));
    a.store(Work::matrix_tile(), triangle);
  }

  template <Trsms kTrsms>
  SHOAL_INLINE void load_and_substitute() {
    Solver::prefetch(args_.operands[1], work_);
    work_.load_triangle(args_);
    Solver::template solve<kTrsms>(args_, args_.operands[1], work_, InOrder());
  }

  const Arguments& args_;
  const Work& work_;
};

}  // namespace shoal::launch
