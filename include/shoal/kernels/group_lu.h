// The LU family with one matrix in the registers of a group of lanes.
#pragma once

#include "shoal/group/gauss_jordan.h"
#include "shoal/group/lu.h"
#include "shoal/kernels/group_solver.h"

namespace shoal::kernels {

template <class Spec>
class GroupLu {
  using T = typename Spec::T;
  static constexpr int N = Spec::N;
  static constexpr int kLanes = Spec::kLanes;
  using Rows = group::Rows<T, N, kLanes>;
  using Slot = group::Slots<N, kLanes>;
  using Solver = GroupSolver<Spec>;

  struct Shared {
    group::Tile<T, N, N, kLanes> a;
    union {
      group::Tile<int, 1, N, kLanes> pivots;
      group::Permutation<N, kLanes> permutation;
    };
    typename Solver::Shared solver;
  };

 public:
  SHOAL_INLINE GroupLu(const Arguments& args, const Assignment<Spec>& work)
      : args_(args), work_(work), shared_(wave::shared_memory<Shared, Spec::kWavesPerBlock>()) {}

  SHOAL_INLINE void lu_factor() {
    load_matrix();
    Rows a(shared_.a);
    int status = 0;
    group::lu_factor<Spec::kPanel>(a, shared_.a, [&](int k, int position, T pivot) {
      if (group::Group<kLanes>::lane() == 0) shared_.pivots.row(0)[k] = position;
      status = extend_status(status, pivot, k);
    });
    a.store(shared_.a);
    work_.flush(shared_.a, args_.result);
    work_.flush(shared_.pivots, args_.result_pivots);
    work_.store_scalar(args_.status, status);
  }

  SHOAL_INLINE void lu_solve() {
    Solver::prefetch(args_, work_, shared_.solver);
    work_.fetch(shared_.pivots, args_.pivots);
    load_matrix();
    poison_invalid_pivots();
    group::Positions<N, kLanes> positions;
    int pivots[N];
    shared_.pivots.read_row(0, pivots);
    SHOAL_UNROLL
    for (int k = 0; k < N; ++k) positions.exchange(k, pivots[k]);
    Solver::solve(args_, work_, shared_.solver, shared_.a, positions);
  }

  SHOAL_INLINE void solve() {
    Solver::prefetch(args_, work_, shared_.solver);
    load_matrix();
    Rows a(shared_.a);
    int status = 0;
    group::lu_factor<Spec::kPanel>(a, shared_.a, [&](int k, int /*position*/, T pivot) {
      status = extend_status(status, pivot, k);
    });
    a.store(shared_.a);
    work_.store_scalar(args_.status, status);
    Solver::solve(args_, work_, shared_.solver, shared_.a, a.position);
  }

  SHOAL_INLINE void inv() { gauss_jordan<InverseRow<T>>(); }
  SHOAL_INLINE void adjugate() { gauss_jordan<AdjugateRow<T>>(); }

  SHOAL_INLINE void det() { work_.store_scalar(args_.result, determinant().value()); }

  SHOAL_INLINE void slogdet() {
    const auto result = sign_and_log(determinant());
    work_.store_scalar(args_.result, result.sign);
    work_.store_scalar(args_.result_log, result.log);
  }

 private:
  // Also completes the fetches begun before it.
  SHOAL_INLINE void load_matrix() {
    work_.fetch(shared_.a, args_.a);
    wave::finish_copies();
  }

  // As thread::poison_invalid_pivots.
  SHOAL_INLINE void poison_invalid_pivots() {
    int* pivots = shared_.pivots.row(0);
    int invalid = 0;
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) {
      const int k = Slot::row(s);
      if (Slot::exists(s) && thread::is_invalid_pivot(pivots[k], k, N)) {
        pivots[k] = k;
        invalid = 1;
      }
    }
    if (group::Group<kLanes>::max(invalid) != 0 && group::Group<kLanes>::lane() == 0) {
      shared_.a.row(N - 1)[N - 1] = not_a_number<T>();
    }
    wave::sync();
  }

  SHOAL_INLINE Scaled<T> determinant() {
    load_matrix();
    Rows a(shared_.a);
    Scaled<T> product;
    group::lu_factor<Spec::kPanel>(a, shared_.a, [&](int k, int position, T pivot) {
      product = extend_determinant(product, pivot, position != k);
    });
    return product;
  }

  template <class Row>
  SHOAL_INLINE void gauss_jordan() {
    load_matrix();
    work_.store_scalar(args_.status, group::gauss_jordan<Row>(shared_.a, shared_.permutation));
    work_.flush(shared_.a, args_.result);
  }

  const Arguments& args_;
  const Assignment<Spec>& work_;
  Shared& shared_;
};

}  // namespace shoal::kernels
