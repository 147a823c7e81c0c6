// The Cholesky family, with a block for each matrix.
#pragma once

#include "shoal/launch/block_task.h"
#include "shoal/linalg/cholesky/block_left_looking.h"

namespace shoal::launch {

template <class Spec>
class BlockCholesky {
  using T = typename Spec::T;
  using Copy = block::Folded<T, Spec::N>;
  static constexpr int N = Spec::N;

 public:
  SHOAL_INLINE explicit BlockCholesky(const BlockTask<Spec>& task)
      : task_(task), args_(task.arguments()) {}

  SHOAL_INLINE void cholesky() {
    const bool has_failed = factor() != 0;
    block::store_factor<Spec::kThreads, Spec::kOptions.triangle>(
        copy(), has_failed, task_.template item<T>(args_.results[0], N * N));
  }

  SHOAL_INLINE void cho_solve() {
    task_.template solve<cholesky_trsms(Spec::kOptions.triangle), false>(task_.operand(),
                                                                         args_.operands[1]);
  }

  SHOAL_INLINE void solve_pos() {
    // The upper triangle holds L^T.
    constexpr Trsms kTrsms{2,
                           {{Triangle::kUpper, Diagonal::kStored, Transpose::kPlain},
                            {Triangle::kUpper, Diagonal::kStored, Transpose::kConjugateOnly}}};
    factor();
    task_.template solve<kTrsms, false>(copy(), args_.operands[1]);
  }

  SHOAL_INLINE void solve_triangular() {
    task_.template solve<triangular_trsms(Spec::kOptions), false>(task_.operand(),
                                                                  args_.operands[1]);
  }

 private:
  SHOAL_INLINE Copy copy() const { return {task_.template scratch<Copy::kBytes>()}; }

  SHOAL_INLINE int factor() {
    constexpr Uplo kUplo = Spec::kOptions.uplo;
    const T* array = task_.operand().data;
    int status = 0;
    if constexpr (Spec::kBlockColumnWidth > 0) {
      status = block::cholesky_left_looking<Spec::kThreads, Spec::kPanel, Spec::kBlockColumnWidth,
                                            kUplo>(array, copy());
    } else {
      block::load_hermitian<Spec::kThreads, kUplo>(array, copy());
      status = block::cholesky<Spec::kThreads, Spec::kPanel>(copy());
    }
    task_.store_scalar(args_.results[1], status);
    return status;
  }

  const BlockTask<Spec>& task_;
  const Arguments& args_;
};

}  // namespace shoal::launch
