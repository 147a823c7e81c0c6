// The operations of the LU family, on one item. `solver` is any of those in shoal/linalg/solver,
// and the rest are views in the order of the operation's signature.
#pragma once

#include "shoal/linalg/lu/determinant.h"
#include "shoal/linalg/lu/thread_permutation.h"
#include "shoal/scope/team/team.h"

namespace shoal::operations {

// getrf
struct LuFactor {
  static SHOAL_INLINE void run(auto solver, auto a, auto lu, auto pivots, auto status) {
    const auto factors = solver.getrf(a);
    solver.store_lu(factors, lu, pivots);
    solver.store_status(factors, status);
  }
};

// getrs. A pivot that names no row makes every solution NaN.
struct LuSolve {
  static SHOAL_INLINE void run(auto solver, auto lu, auto pivots, auto b, auto x) {
    solver.prefetch(b);
    solver.getrs(solver.load_lu(lu, pivots), b, x);
  }
};

template <class Solver>
concept HasGesv = Solver::kHasGesv;

// gesv
struct Solve {
  static SHOAL_INLINE void run(auto solver, auto a, auto b, auto x, auto status) {
    if constexpr (HasGesv<decltype(solver)>) {
      solver.gesv(a, b, x, status);
    } else {
      solver.prefetch(b);
      const auto factors = solver.getrf(a);
      solver.store_status(factors, status);
      solver.getrs(factors, b, x);
    }
  }
};

// getrf and getri
struct Inv {
  static SHOAL_INLINE void run(auto solver, auto a, auto inverse, auto status) {
    solver.invert(a, inverse, status);
  }
};

// Not for a block's solver.
struct Adjugate {
  static SHOAL_INLINE void run(auto solver, auto a, auto adjugate) { solver.adjugate(a, adjugate); }
};

struct Det {
  static SHOAL_INLINE void run(auto solver, auto a, auto det) {
    det.set(solver.determinant(a).value());
  }
};

struct Slogdet {
  static SHOAL_INLINE void run(auto solver, auto a, auto sign, auto log) {
    const auto result = sign_and_log(solver.determinant(a));
    sign.set(result.sign);
    log.set(result.log);
  }
};

// The reverse-mode derivative of the determinant's logarithm. Not for a block's solver.
struct SlogdetPullback {
  static SHOAL_INLINE void run(auto solver, auto a, auto cotangent, auto pulled) {
    solver.scaled_inverse_transpose(a, cotangent, pulled);
  }
};

// laswp on the rows' numbers. A GPU does it in scratch, and a CPU in place.
struct PivotsToPermutation {
  static constexpr team::Footprint footprint(Spec spec, bool /*is_complex*/) {
    return {2 * spec.n};
  }

  template <class Team>
  static SHOAL_INLINE void run(team::Context<Team, int> context, auto pivots, auto permutation) {
    const int n = context.spec.n;
    const team::Matrix<int> both{context.matrices, n, 1};
    pivots.load(both);
    if (Team::lane() == 0) thread::pivots_to_permutation(&both(0, 0), &both(1, 0), n);
    Team::sync();
    permutation.store(both, [](team::Matrix<int> each, int, int j) { return each(1, j); });
  }

  static SHOAL_INLINE void run(auto /*solver*/, auto pivots, auto permutation) {
    thread::pivots_to_permutation(pivots.own(), permutation.own(),
                                  static_cast<int>(pivots.columns));
  }
};

}  // namespace shoal::operations
