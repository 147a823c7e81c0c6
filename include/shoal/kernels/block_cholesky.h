// The Cholesky family, with a block for each matrix.
#pragma once

#include "shoal/block/cholesky.h"
#include "shoal/kernels/block_task.h"

namespace shoal::kernels {

template <class Spec>
class BlockCholesky {
  using T = typename Spec::T;
  using Copy = block::Padded<T, Spec::N, Spec::N>;
  static constexpr int N = Spec::N;

 public:
  SHOAL_INLINE explicit BlockCholesky(const BlockTask<Spec>& task)
      : task_(task), args_(task.arguments()) {}

  SHOAL_INLINE void cholesky() {
    const Copy a = task_.load(Spec::kOptions.source);
    const int status = factor(a);
    block::store_entries<Spec::kThreads, N, N>(
        task_.template item<T>(args_.result, N * N), [&](int i, int j) {
          return block::factor_entry<Spec::kOptions.triangle>(a, status, i, j);
        });
  }

  SHOAL_INLINE void cho_solve() {
    task_.template solve<cholesky_sweeps(Spec::kOptions.triangle), false>(task_.operand());
  }

  SHOAL_INLINE void solve_pos() {
    // The upper triangle holds L^T.
    constexpr Sweeps kSweeps{2,
                             {{Triangle::kUpper, Diagonal::kStored, Transpose::kPlain},
                              {Triangle::kUpper, Diagonal::kStored, Transpose::kConjugateOnly}}};
    const Copy a = task_.load(Spec::kOptions.source);
    factor(a);
    task_.template solve<kSweeps, false>(a);
  }

  SHOAL_INLINE void solve_triangular() {
    task_.template solve<triangular_sweeps(Spec::kOptions), false>(task_.operand());
  }

 private:
  SHOAL_INLINE int factor(Copy a) {
    const int status = block::cholesky<Spec::kThreads, Spec::kPanel, Spec::kOptions.source>(a);
    task_.store_scalar(args_.status, status);
    return status;
  }

  const BlockTask<Spec>& task_;
  const Arguments& args_;
};

}  // namespace shoal::kernels
