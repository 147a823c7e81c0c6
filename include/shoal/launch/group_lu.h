// The LU family with one matrix in the registers of a group of lanes.
#pragma once

#include "shoal/launch/group_solver.h"
#include "shoal/linalg/inverse/group.h"
#include "shoal/linalg/lu/group.h"
#include "shoal/linalg/lu/thread_pivoting.h"

namespace shoal::launch {

template <class Spec>
class GroupLu {
  using T = typename Spec::T;
  using Work = Assignment<Spec>;
  static constexpr int N = Spec::N;
  static constexpr int kLanes = Spec::kLanes;
  using Rows = group::Rows<T, N, kLanes>;
  using Slot = group::Slots<N, kLanes>;
  using Solver = GroupSolver<Spec>;
  static constexpr Trsms kTrsms = lu_trsms(Spec::kOptions.transpose);

 public:
  SHOAL_INLINE GroupLu(const Arguments& args, const Work& work) : args_(args), work_(work) {}

  SHOAL_INLINE void lu_factor() {
    Rows a(work_.load_matrix_tile(args_));
    int keys[Slot::kCount] = {};
    const int status = group::lu_factor<Spec::kPanel>(a, [&](const auto& step) {
      SHOAL_UNROLL
      for (int s = 0; s < Slot::kCount; ++s)
        keys[s] = select(step.is_chosen(s), step.key(), keys[s]);
    });
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) {
      if (Slot::exists(s)) pivot_tile().row(0)[a.position[s]] = a.position.position_of(keys[s]);
    }
    a.store(Work::matrix_tile());
    work_.flush(Work::matrix_tile(), args_.results[0]);
    work_.flush(pivot_tile(), args_.results[1]);
    work_.store_scalar(args_.results[2], status);
  }

  SHOAL_INLINE void lu_solve() {
    Solver::prefetch(args_.operands[2], work_);
    work_.fetch(pivot_tile(), args_.operands[1]);
    work_.load_matrix_tile(args_);
    poison_invalid_pivots();
    group::Positions<N, kLanes> positions;
    int pivots[N];
    pivot_tile().read_row(0, pivots);
    SHOAL_UNROLL
    for (int k = 0; k < N; ++k) positions.exchange(k, positions.tag_for(pivots[k]));
    Solver::template solve<kTrsms>(args_, args_.operands[2], work_, positions);
  }

  SHOAL_INLINE void solve() {
    Solver::prefetch(args_.operands[1], work_);
    Rows a(work_.load_matrix_tile(args_));
    const int status = group::lu_factor<Spec::kPanel>(a, [](const auto& /*step*/) {});
    a.store(Work::matrix_tile());
    work_.store_scalar(args_.results[1], status);
    Solver::template solve<kTrsms>(args_, args_.operands[1], work_, a.position);
  }

  SHOAL_INLINE void inv() { gauss_jordan<InverseRow<T>>(); }
  SHOAL_INLINE void adjugate() { gauss_jordan<AdjugateRow<T>>(); }

  SHOAL_INLINE void det() { work_.store_scalar(args_.results[0], determinant().value()); }

  SHOAL_INLINE void slogdet() {
    const auto result = sign_and_log(determinant());
    work_.store_scalar(args_.results[0], result.sign);
    work_.store_scalar(args_.results[1], result.log);
  }

 private:
  static SHOAL_INLINE auto& pivot_tile() {
    return Work::template shared<Use::kPivots, group::Tile<int, 1, N, kLanes>>();
  }

  // As in thread::accept_pivots.
  SHOAL_INLINE void poison_invalid_pivots() {
    int* pivots = pivot_tile().row(0);
    int invalid = 0;
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) {
      const int k = Slot::row(s);
      if (Slot::exists(s) && thread::is_invalid_pivot(pivots[k], N)) {
        pivots[k] = k;
        invalid = 1;
      }
    }
    if (group::Group<kLanes>::max(invalid) != 0 && group::Group<kLanes>::lane() == 0) {
      Work::matrix_tile().row(N - 1)[N - 1] = not_a_number<T>();
    }
    wave::sync();
  }

  SHOAL_INLINE Scaled<T> determinant() {
    Rows a(work_.load_matrix_tile(args_));
    return group::determinant<Spec::kPanel>(a);
  }

  template <class Row>
  SHOAL_INLINE void gauss_jordan() {
    work_.load_matrix_tile(args_);
    auto& permutation = Work::template shared<Use::kPermutation, group::Permutation<N, kLanes>>();
    work_.store_scalar(args_.results[1],
                       group::gauss_jordan<Row>(Work::matrix_tile(), permutation));
    work_.flush(Work::matrix_tile(), args_.results[0]);
  }

  const Arguments& args_;
  const Work& work_;
};

}  // namespace shoal::launch
