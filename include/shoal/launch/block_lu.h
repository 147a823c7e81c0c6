// The LU family, with a block for each matrix.
#pragma once

#include "shoal/launch/block_task.h"
#include "shoal/linalg/lu/block_left_looking.h"
#include "shoal/linalg/lu/thread_permutation.h"
#include "shoal/linalg/lu/thread_pivoting.h"

namespace shoal::launch {

template <class Spec>
class BlockLu {
  using T = typename Spec::T;
  using Factors = block::Pivoted<T, Spec::kRows, Spec::N>;
  static constexpr int N = Spec::N;
  static constexpr int kThreads = Spec::kThreads;
  static constexpr Trsms kTrsms = lu_trsms(Spec::kOptions.transpose);

 public:
  SHOAL_INLINE explicit BlockLu(const BlockTask<Spec>& task)
      : task_(task), args_(task.arguments()) {}

  SHOAL_INLINE void lu_factor() {
    constexpr int kSteps = Spec::kRows < N ? Spec::kRows : N;
    block::store_matrix<kThreads, Spec::kIsOnChip>(
        factor(args_.results[2]), task_.template item<T>(args_.results[0], Spec::kRows * N));
    store_indices(shared().pivots, kSteps, args_.results[1]);
  }

  SHOAL_INLINE void lu_solve() {
    if (load_order(args_.operands[1])) {
      task_.template solve<kTrsms, true>(task_.operand(), args_.operands[2], shared().order);
    } else {
      task_.fill_solutions(not_a_number<T>());
    }
  }

  SHOAL_INLINE void solve() {
    task_.template solve<kTrsms, true>(factor(args_.results[1]), args_.operands[1], shared().order);
  }

  SHOAL_INLINE void inv() { task_.invert(factor(args_.results[1])); }

  SHOAL_INLINE void det() {
    const Factors lu = factor(nullptr);
    if (!is_first_wave()) return;
    task_.store_scalar(args_.results[0], block::determinant(lu, shared().pivots).value());
  }

  SHOAL_INLINE void slogdet() {
    const Factors lu = factor(nullptr);
    if (!is_first_wave()) return;
    const auto result = sign_and_log(block::determinant(lu, shared().pivots));
    task_.store_scalar(args_.results[0], result.sign);
    task_.store_scalar(args_.results[1], result.log);
  }

  SHOAL_INLINE void pivots_to_permutation() {
    load_order(args_.operands[0]);
    store_indices(shared().order, N, args_.results[0]);
  }

 private:
  struct Shared {
    alignas(kChunkBytes) int order[block::padded(Spec::kRows)];
    int pivots[N];
    bool are_valid;
  };

  static SHOAL_INLINE Shared& shared() { return block::shared_memory<Shared>(); }
  static SHOAL_INLINE bool is_first_wave() { return block::is_first_wave<kThreads>(); }

  SHOAL_INLINE Factors factor(void* status) {
    const Factors lu{task_.template scratch<Factors::kBytes>(), shared().order};
    if constexpr (Spec::kBlockColumnWidth > 0) {
      block::lu_factor_left_looking<kThreads, Spec::kPanel, Spec::kBlockColumnWidth>(
          task_.operand().data, lu, shared().pivots);
    } else {
      block::load_matrix<kThreads, Spec::kIsOnChip>(task_.operand().data, lu);
      block::lu_factor<kThreads, Spec::kPanel>(lu, shared().pivots);
    }
    if (status != nullptr && is_first_wave()) task_.store_scalar(status, block::lu_status(lu));
    return lu;
  }

  // Finds the order from the caller's pivots. Returns whether they all name a row.
  SHOAL_INLINE bool load_order(const void* pivots) {
    if (is_first_wave()) {
      const int* given = task_.template item<const int>(pivots, N);
      bool is_invalid = false;
      for (int k = wave::lane(); k < N; k += wave::kWidth) {
        shared().pivots[k] = given[k];
        is_invalid |= thread::is_invalid_pivot(given[k], N);
      }
      is_invalid = wave::any(is_invalid);
      wave::sync();
      if (wave::lane() == 0) {
        shared().are_valid = !is_invalid;
        thread::pivots_to_permutation(shared().pivots, shared().order, N);
      }
    }
    block::sync();
    return shared().are_valid;
  }

  SHOAL_INLINE void store_indices(const int* indices, int count, void* array) {
    int* result = task_.template item<int>(array, count);
    block::for_each_index<kThreads>(count, [&](int k) { result[k] = indices[k]; });
  }

  const BlockTask<Spec>& task_;
  const Arguments& args_;
};

}  // namespace shoal::launch
