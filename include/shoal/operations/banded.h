// Solves with band matrices, on one item. The arguments are as in qr.h.
#pragma once

#include "shoal/linalg/banded.h"

namespace shoal::operations {

// gtsv. Entry i of each diagonal is in row i.
struct TridiagonalSolve {
  static SHOAL_INLINE constexpr team::Band band_of(Spec spec) {
    return {spec.n, 1, 1, /*is_by_columns=*/false, spec.k, spec.segment};
  }
  static SHOAL_INLINE constexpr team::Footprint footprint(Spec spec, bool /*is_complex*/) {
    return band_of(spec).footprint();
  }

  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto below, auto diagonal,
                               auto above, auto b, auto x) {
    above.columns -= 1;  // Its last entry is outside the matrix. That of `below` is never read.
    const auto fetch = [&](int d, int first, int count, team::Matrix<V> to) {
      const SubBlock part{0, first, 1, count};
      if (d == 0) below.fetch(to, part);
      if (d == 1) diagonal.fetch(to, part);
      if (d == 2) above.fetch(to, part);
    };
    const auto foresee = [&](Int64 row) {
      below.foresee(row, 1);
      diagonal.foresee(row, 1);
      above.foresee(row, 1);
    };
    team::BandSolver<Team, V>(band_of(context.spec), context.matrices).solve(fetch, foresee, b, x);
  }
};

// gbsv. The matrix has a row for each diagonal, from the highest, and entry j is in column j.
struct SolveBanded {
  static SHOAL_INLINE constexpr team::Band band_of(Spec spec) {
    const int lower = spec.options.subdiagonals;
    return {spec.n, lower, spec.m - 1 - lower, /*is_by_columns=*/true, spec.k, spec.segment};
  }
  static SHOAL_INLINE constexpr team::Footprint footprint(Spec spec, bool /*is_complex*/) {
    return band_of(spec).footprint();
  }

  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto diagonals, auto b, auto x) {
    const team::Band band = band_of(context.spec);
    const auto fetch = [&](int d, int first, int count, team::Matrix<V> to) {
      diagonals.fetch(to, SubBlock{band.reach() - d, first, 1, count});
    };
    const auto foresee = [&](Int64 row) {
      diagonals.foresee(row * diagonals.rows, diagonals.rows);
    };
    team::BandSolver<Team, V>(band, context.matrices).solve(fetch, foresee, b, x);
  }
};

}  // namespace shoal::operations
