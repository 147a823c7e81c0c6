// LU, Cholesky and triangular solves by a block, at any size. See thread.h.
#pragma once

#include "shoal/linalg/cholesky/block_left_looking.h"
#include "shoal/linalg/lu/block_left_looking.h"
#include "shoal/linalg/lu/thread_permutation.h"
#include "shoal/linalg/lu/thread_pivoting.h"
#include "shoal/linalg/solver/block_sides.h"

namespace shoal::block {

struct Config {
  int threads;
  int panel = kTileRows;
  bool is_on_chip = true;  // the copy of the matrix, which is otherwise in global memory
  int block_column = 0;    // the columns of a copy in global memory that may be on chip at a time
  int solving_waves = 0;   // take a right-hand side each. With none, each thread takes one.
};

// `kHasPivots` makes a solver for LU. One without is for Cholesky, and either takes triangles.
template <class T, Spec kSpec, Config kConfig, bool kHasPivots = true>
class Solver {
  static constexpr int kRows = kSpec.m;
  static constexpr int N = kSpec.n;
  static constexpr Options kOptions = kSpec.options;
  static constexpr int kThreads = kConfig.threads;
  static constexpr int kPanel = kConfig.panel;
  static_assert(kThreads % wave::kWidth == 0 && kConfig.solving_waves * wave::kWidth <= kThreads);
  static_assert(kPanel % kTileRows == 0 && wave::kWidth % kPanel == 0);

  using Lu = Pivoted<T, kRows, N>;
  using Sides = block::Sides<T, N, kOptions.layout, kThreads, kPanel, kConfig.solving_waves>;

  struct Pivoting {
    alignas(kChunkBytes) int order[padded(kRows)];
    int pivots[N];
    PanelIamax<T, kRows, kThreads, kPanel> iamax;
  };

  struct Factor {
    Folded<T, N> transposed;
    int status;
  };

  // Factors that the caller gave are read where they are.
  template <class Matrix>
  struct GivenLu {
    Matrix lu;
    bool are_pivots_valid;
  };

 public:
  using Value = T;
  static constexpr int kLanes = kThreads;
  static constexpr bool kIsOnChip = kConfig.is_on_chip;
  static constexpr int kCopyEntries = (kHasPivots ? Lu::kBytes : Folded<T, N>::kBytes) / sizeof(T);

  struct Scratch {
    Optional<kHasPivots, Pivoting> lu;
    typename Sides::Scratch vectors;
    PanelPivots<T, kPanel> cholesky;
    int flag;
  };

  // `scratch` is in shared memory, and `copy` has kCopyEntries. A matrix in global memory also
  // needs a `buffer` in shared memory, of the block_column_bytes or the panel_buffer_bytes of
  // footprint.h.
  SHOAL_INLINE Solver(Scratch& scratch, T* copy, T* buffer = nullptr)
      : scratch_(scratch), copy_(copy), buffer_(buffer) {}

  SHOAL_INLINE void prefetch(auto /*b*/) const {}

  template <class Matrix>
  SHOAL_INLINE Lu getrf(Matrix a) const {
    Pivoting& pivoting = scratch_.lu;
    const Lu lu{copy_, pivoting.order};
    if constexpr (kConfig.block_column > 0) {
      static_assert(Matrix::kIsGlobal);
      lu_factor_left_looking<kThreads, kPanel, kConfig.block_column>(a.own(), lu, pivoting.pivots,
                                                                     pivoting.iamax, buffer_);
    } else {
      load_matrix<kThreads, kIsOnChip && Matrix::kIsGlobal>(a.own(), lu, [] {});
      lu_factor<kThreads, kPanel>(lu, pivoting.pivots, pivoting.iamax);
    }
    return lu;
  }

  SHOAL_INLINE void store_status(Lu lu, auto status) const {
    if (status.exists() && is_first_wave<kThreads>()) status.set(lu_status(lu));
  }

  template <class Matrix>
  SHOAL_INLINE GivenLu<Matrix> load_lu(Matrix lu, auto pivots) const {
    if (is_first_wave<kThreads>()) {
      bool is_invalid = false;
      for (int k = wave::lane(); k < N; k += wave::kWidth) {
        scratch_.lu.pivots[k] = pivots.own()[k];
        is_invalid |= thread::is_invalid_pivot(pivots.own()[k], N);
      }
      is_invalid = wave::any(is_invalid);
      wave::sync();
      if (wave::lane() == 0) {
        scratch_.flag = is_invalid ? 0 : 1;
        thread::pivots_to_permutation(scratch_.lu.pivots, scratch_.lu.order, N);
      }
    }
    sync();
    return {lu, scratch_.flag != 0};
  }

  SHOAL_INLINE void store_lu(Lu factors, auto lu, auto pivots) const {
    store_matrix<kThreads, kIsOnChip>(factors, lu.own());
    for_each_index<kThreads>(kRows < N ? kRows : N,
                             [&](int k) { pivots.own()[k] = scratch_.lu.pivots[k]; });
  }

  SHOAL_INLINE void getrs(Lu factors, auto b, auto x) const {
    sides().template solve<lu_trsms(kOptions.transpose), kIsOnChip, true>(factors, b, x,
                                                                          factors.order);
  }

  template <class Matrix>
  SHOAL_INLINE void getrs(GivenLu<Matrix> factors, auto b, auto x) const {
    if (factors.are_pivots_valid) {
      sides().template solve<lu_trsms(kOptions.transpose), !Matrix::kIsGlobal, true>(
          Dense<T, N>{factors.lu.own()}, b, x, scratch_.lu.order);
    } else {
      sides().fill(x, not_a_number<T>());
    }
  }

  // One right-hand side goes through the panels, which costs less than a substitution with L.
  static constexpr bool kHasGesv = kSpec.k == 1 && kOptions.transpose == Transpose::kNone &&
                                   kConfig.solving_waves > 0 && kConfig.block_column == 0 &&
                                   kPanelFitsOneWave<T, kRows, kPanel>;

  template <class Matrix>
  SHOAL_INLINE void gesv(Matrix a, auto b, auto x, auto status) const {
    T* const side = scratch_.vectors.of_wave[0];
    const Lu lu{copy_, scratch_.lu.order};
    load_matrix<kThreads, kIsOnChip && Matrix::kIsGlobal>(a.own(), lu, [&] {
      for_each_index<kThreads>(N, [&](int i) { side[i] = b.own()[i * b.stride]; });
    });
    lu_factor<kThreads, kPanel>(lu, scratch_.lu.pivots, scratch_.lu.iamax, side);
    store_status(lu, status);
    constexpr Trsms kUpper{1, {{Triangle::kUpper, Diagonal::kStored, Transpose::kNone}}};
    sides().template solve<kUpper, kIsOnChip, false>(lu, View<const T>{{side, N, 1}}, x);
  }

  SHOAL_INLINE void invert(auto a, auto inverse, auto status) const {
    const Lu lu = getrf(a);
    store_status(lu, status);
    sides().template invert<kIsOnChip>(lu, inverse.own());
  }

  // For the first thread.
  SHOAL_INLINE Scaled<T> determinant(auto a) const {
    const Lu lu = getrf(a);
    return is_first_wave<kThreads>() ? block::determinant(lu, scratch_.lu.pivots) : Scaled<T>();
  }

  SHOAL_INLINE Factor potrf(auto a, auto status) const {
    static_assert(Folded<T, N>::kBytes <= kCopyEntries * sizeof(T));
    Factor factor{{copy_}, 0};
    if constexpr (kConfig.block_column > 0) {
      factor.status = cholesky_left_looking<kThreads, kPanel, kConfig.block_column, kOptions.uplo>(
          a.own(), factor.transposed, buffer_, scratch_.cholesky);
    } else {
      // A block that has a multiprocessor to itself has enough loads in flight.
      if constexpr (decltype(a)::kIsGlobal && Folded<T, N>::kBytes < 96 * 1024)
        prefetch_hermitian<kThreads, kOptions.uplo, N>(a.own());
      load_hermitian<kThreads, kOptions.uplo>(a.own(), factor.transposed);
      factor.status = cholesky<kThreads>(factor.transposed, scratch_.cholesky);
    }
    status.set(factor.status);
    return factor;
  }

  SHOAL_INLINE void store_cholesky(Factor factor, auto result) const {
    store_factor<kThreads, kOptions.triangle>(factor.transposed, factor.status != 0, result.own());
  }

  SHOAL_INLINE void potrs(Factor factor, auto b, auto x) const {
    constexpr Trsms kTrsms{2,
                           {{Triangle::kUpper, Diagonal::kStored, Transpose::kPlain},
                            {Triangle::kUpper, Diagonal::kStored, Transpose::kConjugateOnly}}};
    sides().template solve<kTrsms, kIsOnChip, false>(factor.transposed, b, x);
  }

  template <Triangles kTriangles, class Matrix>
  SHOAL_INLINE void trsm(Matrix a, auto b, auto x) const {
    sides().template solve<triangular_trsms(kTriangles, kOptions), !Matrix::kIsGlobal, false>(
        Dense<T, N>{a.own()}, b, x);
  }

 private:
  SHOAL_INLINE Sides sides() const { return {scratch_.vectors, buffer_}; }

  Scratch& scratch_;
  T* copy_;
  T* buffer_;
};

}  // namespace shoal::block
