// The matrix that a block works on, and its slice of the right-hand sides.
#pragma once

#include "shoal/blas/trsm/block_by_thread.h"
#include "shoal/blas/trsm/block_by_wave.h"
#include "shoal/launch/arguments.h"
#include "shoal/scope/block/transfer.h"
#include "shoal/scope/block/vectors.h"

namespace shoal::launch {

// Everything that a kernel with a block for each matrix is specialised for.
template <class Type, int kRowCount, int kSize, Options kVariant, int kThreadCount, int kPanelWidth,
          bool kFitsOnChip, int kLeftLookingWidth, int kSolvingWaveCount>
struct BlockSpecialisation {
  using T = Type;
  static constexpr int kRows = kRowCount;
  static constexpr int N = kSize;
  static constexpr Options kOptions = kVariant;
  static constexpr int kThreads = kThreadCount;
  static constexpr int kPanel = kPanelWidth;
  static constexpr bool kIsOnChip = kFitsOnChip;  // and not in the workspace or its own array
  // Otherwise so many of its columns are on chip at a time, if the device can hold any.
  static constexpr int kBlockColumnWidth = kLeftLookingWidth;
  // So many waves take a right-hand side each. With none, each thread takes one.
  static constexpr int kSolvingWaves = kSolvingWaveCount;

  static_assert(kThreads % wave::kWidth == 0 && kSolvingWaves * wave::kWidth <= kThreads);
  static_assert(kPanel % block::kTileRows == 0 && wave::kWidth % kPanel == 0);
};

template <class Spec>
class BlockTask {
  using T = typename Spec::T;
  static constexpr int N = Spec::N;
  static constexpr int kThreads = Spec::kThreads;
  static constexpr int kPanel = Spec::kPanel;
  static constexpr bool kIsByWave = Spec::kSolvingWaves > 0;
  // The waves share one right-hand side, with a thread for each of its rows.
  static constexpr bool kIsTogether = Spec::kSolvingWaves == 1 && kThreads >= N;
  static constexpr int kSolverLanesInWave = kIsByWave ? wave::kWidth : 1;
  static constexpr int kSolverLanes = kIsTogether ? kThreads : kSolverLanesInWave;

  struct Vectors {
    alignas(kChunkBytes) T of_wave[kIsByWave ? Spec::kSolvingWaves : 1][block::padded(N)];
  };

 public:
  // Calls `work(task)` for each of this block's tasks. There are fewer blocks than tasks if each
  // needs a part of the workspace.
  template <class Work>
  static SHOAL_INLINE void for_each(const Arguments& args, Work work) {
    SHOAL_NO_UNROLL
    for (Int64 task = block::index(); task < args.batch * args.slices; task += block::count()) {
      work(BlockTask(args, task));
      block::sync();
    }
  }

  SHOAL_INLINE const Arguments& arguments() const { return args_; }

  // This matrix's part of an array that has `length` values for each.
  template <class Value, class Array>
  SHOAL_INLINE Value* item(Array* array, Int64 length) const {
    return static_cast<Value*>(array) + matrix_ * length;
  }

  SHOAL_INLINE block::Dense<T, N> operand() const {
    return {item<const T>(args_.operands[0], Spec::kRows * N)};
  }

  // Where the block keeps a copy of this size.
  template <int kBytes>
  SHOAL_INLINE T* scratch() const {
    if constexpr (Spec::kIsOnChip) return static_cast<T*>(block::dynamic_memory());
    return static_cast<T*>(args_.workspace) + block::index() * (kBytes / sizeof(T));
  }

  // Stores the first thread's value in an array with one for each matrix, if that array is wanted.
  template <class Value>
  SHOAL_INLINE void store_scalar(void* array, Value value) const {
    if (array != nullptr && block::thread() == 0 && slice_ == 0) *item<Value>(array, 1) = value;
  }

  // Solves for this task's slice of `sides`, into the first result. With `kIsPivoted`, row i of the
  // factors stands for row `order[i]` of the matrix.
  template <Trsms kTrsms, bool kIsPivoted, class Matrix>
  SHOAL_INLINE void solve(Matrix factors, const void* sides, const int* order = nullptr) const {
    constexpr bool kPermutesLast = kIsPivoted && is_transposed(kTrsms.trsm[0].transpose);
    constexpr bool kPermutesFirst = kIsPivoted && !kPermutesLast;
    for_each_column([&](Int64 column) {
      const auto b = vector<const T, kPermutesFirst>(sides, column, order);
      const auto x = vector<T, kPermutesLast>(args_.results[0], column, order);
      if constexpr (kIsTogether) {
        substitute_together<kTrsms>(factors, b, x);
      } else if constexpr (kIsByWave) {
        substitute_by_wave<kTrsms>(factors, b, x);
      } else {
        substitute_by_thread<kTrsms>(factors, b, x);
      }
    });
  }

  SHOAL_INLINE void fill_solutions(T value) const {
    for_each_column([&](Int64 column) {
      const auto x = vector<T, false>(args_.results[0], column, nullptr);
      if (!x.exists()) return;
      for (int i = block::thread() % kSolverLanes; i < N; i += kSolverLanes) x[i] = value;
    });
  }

  template <class Matrix>
  SHOAL_INLINE void invert(Matrix lu) const {
    constexpr Trsms kTrsms = lu_trsms(Transpose::kNone);
    SHOAL_NO_UNROLL
    for (int first = 0; first < N; first += kThreads) {
      const int column = first + block::thread();
      const block::ArrayVector<T, N, Layout::kColumns, false> x{item<T>(args_.results[0], N * N), N,
                                                                column, nullptr};
      substitute_by_thread<kTrsms>(lu, block::UnitVector{column, lu.order}, x);
    }
  }

 private:
  SHOAL_INLINE BlockTask(const Arguments& args, Int64 task) : args_(args), matrix_(task) {
    if (args.slices > 1) {
      slice_ = task % args.slices;
      matrix_ = task / args.slices;
    }
  }

  template <class Value, bool kHasOrder, class Array>
  SHOAL_INLINE auto vector(Array* array, Int64 column, const int* order) const {
    return block::ArrayVector<Value, N, Spec::kOptions.layout, kHasOrder>{
        item<Value>(array, N * args_.columns), args_.columns, column, order};
  }

  // Visits the columns of the calling wave or thread. Threads keep in step, also past the last.
  template <class Visit>
  SHOAL_INLINE void for_each_column(Visit visit) const {
    constexpr int kSolvers = kIsByWave ? Spec::kSolvingWaves : kThreads;
    const int solver = block::thread() / kSolverLanes;
    SHOAL_NO_UNROLL
    for (Int64 j = slice_ * kSolvers; j < args_.columns; j += args_.slices * kSolvers) {
      if (!kIsByWave || (solver < kSolvers && j + solver < args_.columns)) visit(j + solver);
    }
  }

  template <Trsms kTrsms, class Matrix, class Given, class Unknown>
  static SHOAL_INLINE void substitute_by_thread(Matrix a, Given b, Unknown x) {
    block::substitute_by_thread<kThreads, Spec::kIsOnChip, kTrsms.trsm[0], N, kPanel>(a, b, x);
    if constexpr (kTrsms.count == 2) {
      block::substitute_by_thread<kThreads, Spec::kIsOnChip, kTrsms.trsm[1], N, kPanel>(a, x, x);
    }
  }

  template <Trsms kTrsms, class Matrix, class Given, class Unknown>
  static SHOAL_INLINE void substitute_by_wave(Matrix a, Given b, Unknown x) {
    T* own = block::shared_memory<Vectors>().of_wave[block::thread() / wave::kWidth];
    for (int i = wave::lane(); i < N; i += wave::kWidth) own[i] = b[i];
    wave::sync();
    block::WaveSubstitution<kTrsms.trsm[0], N, kPanel, Matrix>::run(a, own);
    if constexpr (kTrsms.count == 2) {
      block::WaveSubstitution<kTrsms.trsm[1], N, kPanel, Matrix>::run(a, own);
    }
    for (int i = wave::lane(); i < N; i += wave::kWidth) x[i] = own[i];
  }

  template <Trsms kTrsms, class Matrix, class Given, class Unknown>
  static SHOAL_INLINE void substitute_together(Matrix a, Given b, Unknown x) {
    T* shared = block::shared_memory<Vectors>().of_wave[0];
    const int i = block::thread();
    if (i < N) shared[i] = b[i];
    block::WaveSubstitution<kTrsms.trsm[0], N, kPanel, Matrix>::run_together(a, shared);
    if constexpr (kTrsms.count == 2) {
      block::WaveSubstitution<kTrsms.trsm[1], N, kPanel, Matrix>::run_together(a, shared);
    }
    if (i < N) x[i] = shared[i];
  }

  const Arguments& args_;
  Int64 matrix_;
  Int64 slice_ = 0;
};

}  // namespace shoal::launch
