// LU, Cholesky and triangular solves by a group of lanes, to size 32. See thread.h.
//
// All the groups of a wave call a method together, and share one Scratch in shared memory.
#pragma once

#include "shoal/linalg/cholesky/group.h"
#include "shoal/linalg/inverse/group.h"
#include "shoal/linalg/lu/group.h"
#include "shoal/linalg/lu/thread_pivoting.h"
#include "shoal/linalg/solver/group_sides.h"

namespace shoal::group {

// `kPanel` elimination steps share one loop body. `kHasIndices` may be false if no pivots are
// loaded or stored, and no rows are put in order for an inverse or for several right-hand sides.
template <class T, Spec kSpec, int kLaneCount, int kPanel, bool kHasIndices = true>
class Solver {
 public:
  static constexpr int kLanes = kLaneCount;

 private:
  static constexpr int N = kSpec.n;
  static constexpr Options kOptions = kSpec.options;
  using Slot = Slots<N, kLanes>;

  struct Lu {
    Rows<T, N, kLanes> rows;
    int keys[Slot::kCount];  // of the step at which each row became the pivot row
    int status;
  };

 public:
  struct Scratch {
    Tile<T, N, N, kLanes> matrix;
    Optional<kSpec.k == 1, Tile<T, 1, N, kLanes>> vector;
    Optional<kHasIndices, Permutation<N, kLanes>> permutation;
  };

  SHOAL_INLINE explicit Solver(Scratch& scratch) : scratch_(scratch) {}

  // Begins to read b, which then arrives together with the matrix.
  SHOAL_INLINE void prefetch(auto b) const {
    if constexpr (kSpec.k == 1) b.fetch(scratch_.vector);
  }

  SHOAL_INLINE Lu getrf(auto a) const {
    Lu lu{Rows<T, N, kLanes>(load(a)), {}, 0};
    lu.status = lu_factor<kPanel>(lu.rows, [&](const auto& step) {
      SHOAL_UNROLL
      for (int s = 0; s < Slot::kCount; ++s)
        lu.keys[s] = select(step.is_chosen(s), step.key(), lu.keys[s]);
    });
    return lu;
  }

  SHOAL_INLINE void store_status(const Lu& lu, auto status) const { status.set(lu.status); }

  SHOAL_INLINE Positions<N, kLanes> load_lu(auto lu, auto pivots) const {
    pivots.fetch(pivot_tile());
    load(lu);
    poison_invalid_pivots();
    Positions<N, kLanes> positions;
    int rows[N];
    pivot_tile().read_row(0, rows);
    SHOAL_UNROLL
    for (int k = 0; k < N; ++k) positions.exchange(k, positions.tag_for(rows[k]));
    if constexpr (kSpec.k != 1) wave::sync();  // The permutation will take the pivots' place.
    return positions;
  }

  SHOAL_INLINE void store_lu(const Lu& factors, auto lu, auto pivots) const {
    const auto& positions = factors.rows.position;
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) {
      if (Slot::exists(s))
        pivot_tile().row(0)[positions[s]] = positions.position_of(factors.keys[s]);
    }
    factors.rows.store(scratch_.matrix);
    lu.flush(scratch_.matrix);
    pivots.flush(pivot_tile());
  }

  SHOAL_INLINE void getrs(const Lu& factors, auto b, auto x) const {
    factors.rows.store(scratch_.matrix);
    getrs(factors.rows.position, b, x);
  }

  SHOAL_INLINE void getrs(const Positions<N, kLanes>& positions, auto b, auto x) const {
    if constexpr (kSpec.k == 1) {
      solve<lu_trsms(kOptions.transpose)>(positions, b, x);
    } else {
      scratch_.permutation.record(positions);
      solve<lu_trsms(kOptions.transpose)>(scratch_.permutation, b, x);
    }
  }

  SHOAL_INLINE void invert(auto a, auto inverse, auto status) const {
    status.set(gauss_jordan<InverseRow<T>>(load(a), scratch_.permutation));
    inverse.flush(scratch_.matrix);
  }

  SHOAL_INLINE void adjugate(auto a, auto result) const {
    gauss_jordan<AdjugateRow<T>>(load(a), scratch_.permutation);
    result.flush(scratch_.matrix);
  }

  SHOAL_INLINE void scaled_inverse_transpose(auto a, auto scale, auto result) const {
    const T factor = scale.exists() ? *scale.own() : T(0);
    gauss_jordan<InverseRow<T>, true>(load(a), scratch_.permutation, factor);
    result.flush(scratch_.matrix);
  }

  SHOAL_INLINE Scaled<T> determinant(auto a) const {
    Rows<T, N, kLanes> rows(load(a));
    return group::determinant<kPanel>(rows);
  }

  SHOAL_INLINE Cholesky<T, N, kLanes> potrf(auto a, auto status) const {
    if constexpr (kOptions.uplo == Uplo::kMeanOfBoth) {
      load(a);
    } else {
      load_triangle<kOptions.uplo == Uplo::kLower ? Triangle::kLower : Triangle::kUpper>(a);
    }
    Cholesky<T, N, kLanes> rows(scratch_.matrix, kOptions.uplo);
    status.set(rows.factor(scratch_.matrix));
    return rows;
  }

  SHOAL_INLINE void store_cholesky(const Cholesky<T, N, kLanes>& rows, auto factor) const {
    rows.store(scratch_.matrix, kOptions.triangle);
    factor.flush(scratch_.matrix);
  }

  SHOAL_INLINE void potrs(const Cholesky<T, N, kLanes>& rows, auto b, auto x) const {
    rows.store(scratch_.matrix, Triangle::kLower);
    solve<cholesky_trsms(Triangle::kLower)>(InOrder(), b, x);
  }

  template <Triangles kTriangles>
  SHOAL_INLINE void trsm(auto a, auto b, auto x) const {
    load_triangle<kOptions.triangle>(a);
    solve<triangular_trsms(kTriangles, kOptions)>(InOrder(), b, x);
  }

 private:
  SHOAL_INLINE auto& pivot_tile() const { return scratch_.permutation.sources; }

  // Also completes the fetches begun before it.
  SHOAL_INLINE auto& load(auto a) const {
    a.fetch(scratch_.matrix);
    wave::finish_copies();
    return scratch_.matrix;
  }

  // Memory moves 32 bytes or more at a time, so short rows are read whole.
  template <Triangle kTriangle>
  SHOAL_INLINE void load_triangle(auto a) const {
    if constexpr (N * sizeof(T) < 64) {
      a.fetch(scratch_.matrix);
    } else {
      a.template fetch_triangle<kTriangle>(scratch_.matrix);
    }
    wave::finish_copies();
  }

  // As in thread::accept_pivots.
  SHOAL_INLINE void poison_invalid_pivots() const {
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
    if (Group<kLanes>::max(invalid) != 0 && Group<kLanes>::lane() == 0) {
      scratch_.matrix.row(N - 1)[N - 1] = not_a_number<T>();
    }
    wave::sync();
  }

  template <Trsms kTrsms>
  SHOAL_INLINE void solve(auto&& order, auto b, auto x) const {
    if constexpr (kSpec.k == 1) {
      solve_vector<kTrsms>(scratch_.matrix, order, scratch_.vector.row(0));
      x.flush(scratch_.vector);
    } else {
      solve_columns<kTrsms, kOptions.layout, kPanel>(scratch_.matrix, order, b, x);
    }
  }

  Scratch& scratch_;
};

}  // namespace shoal::group
