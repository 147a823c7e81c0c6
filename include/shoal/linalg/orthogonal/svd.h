// The SVD of a tall matrix: reduction to a real bidiagonal one (gebd2), then implicit QR (bdsqr).
//
// It finds A = U S W^T. With a plain transpose there, a wide matrix is the same problem transposed.
// Both factors are products of reflections and rotations, and so are orthonormal at any rank.
#pragma once

#include "shoal/blas/householder.h"
#include "shoal/linalg/orthogonal/iteration.h"
#include "shoal/linalg/orthogonal/pivoting.h"
#include "shoal/linalg/orthogonal/spectrum.h"

namespace shoal::team {

// Scales the matrix. Of a tall one's rows only the first n count, since no other heads a reflector.
template <class Team, class V>
SHOAL_INLINE Grading<Team, IndexOf<V>> normalise_and_grade(Scratch<V> scratch) {
  using Index = IndexOf<V>;
  const int n = scratch.job.rank();
  Index least(2 * Format<ScalarOf<V>>::kBias);
  for_each<Team>(0, n, [&](int i) { least = min(least, row_field(scratch.a(), i, 0, n)); });
  Team::sync();
  const Fields<Index> fields = normalise<Team>(scratch);
  return Grading<Team, Index>(fields.largest - min(least, fields.least));
}

// Brings to row k the largest entry of a column from there down, and returns the row it was in.
template <class Team, class V>
SHOAL_INLINE IndexOf<V> pivot_rows(Matrix<V> a, int rows, int columns, int k, int column,
                                   Grading<Team, IndexOf<V>> grading, bool has_vectors) {
  if (k + 1 == rows) return IndexOf<V>(k);
  const auto field = [&](int i) { return largest_exponent_field(a(i, column)); };
  const IndexOf<V> row = find_pivot(grading, k, rows, field).row;
  exchange_rows<Team>(a, k, row, has_vectors ? 0 : column, columns);
  Team::sync();
  return row;
}

// Pivot k holds the row that was exchanged with k, plus kRowLimit times the column that was.
template <class Team, class V>
SHOAL_INLINE void bidiagonalise(Scratch<V> scratch, Grading<Team, IndexOf<V>> grading) {
  using Index = IndexOf<V>;
  const Matrix<V> a = scratch.a();
  const auto diagonals = scratch.diagonals();
  const int m = scratch.job.rows();
  const int n = diagonals.n;
  const bool has_vectors = scratch.job.has_vectors;
  Index column(0);
  SHOAL_NO_UNROLL
  for (int k = 0; k < n; ++k) {
    if (grading.has_any) {
      const Index row = pivot_rows(a, m, n, k, k, grading, has_vectors);
      if (Team::lane() == 0) scratch.pivots()[k] = row + column * Index(kRowLimit);
    }
    clear_column<Team>(a.from(k, k), m - k, n - k, scratch.taus()[k], diagonals.d[k]);
    if (k + 1 == n) break;
    if (grading.has_any) column = pivot_rows(a.transposed(), n, m, k + 1, k, grading, has_vectors);
    clear_column<Team>(a.from(k, k + 1).transposed(), n - k - 1, m - k, scratch.spare()[k],
                       diagonals.e[k]);
  }
}

// Overwrites the reflectors with the two factors that make the matrix bidiagonal (ungbr).
template <class Team, class V>
SHOAL_INLINE void form_factors(Scratch<V> scratch, Grading<Team, IndexOf<V>> grading) {
  const Matrix<V> a = scratch.a();
  const int n = scratch.job.rank();
  const int columns = scratch.job.factor_columns();
  multiply_lower_reflections<Team>(a.transposed(), scratch.spare(), scratch.second(), n);
  multiply_reflections<Team>(a, scratch.taus(), n, a, scratch.job.rows(), columns);
  if (!grading.has_any) return;
  const IndexOf<V> limit(kRowLimit);
  const auto column = [&](int k) { return scratch.pivots()[k] / limit; };
  const auto row = [&](int k) { return scratch.pivots()[k] - column(k) * limit; };
  undo_exchanges<Team>(a, columns, 0, n, row);
  undo_exchanges<Team>(scratch.second(), n, 1, n, column);
}

// Wilkinson's shift: the singular value of the corner that belongs to its last row.
template <class R, class Corner>
SHOAL_INLINE R nearer_singular_value(Corner corner) {
  const R upper = abs(corner.upper);
  const R lower = abs(corner.lower);
  const auto squares = [&](R x) { return fma(x, x, corner.beside * corner.beside); };
  const R twice_larger = sqrt(squares(upper + lower)) + sqrt(squares(upper - lower));
  return select(squares(upper) < lower * lower, twice_larger * R(0.5F),
                (upper + upper) * lower / twice_larger);
}

// A shifted sweep errs by roundoffs of the block's largest value. So, like bdsqr, a graded matrix
// takes a shift only up to this condition number, for each of its rows.
constexpr int kMostConditionForShift = 4;

// 1 if the block's largest entry times the Frobenius norm of its inverse is too much for a shift.
// The inverse's last column is left out. It is often large in an ordinary matrix, and does no harm,
// since a sweep's errors in the last row are in proportion to that row.
template <class R>
SHOAL_INLINE IndexOf<R> is_ill_conditioned(Diagonals<R> diagonals, Unreduced<R> block, int begin,
                                           int end) {
  using Index = IndexOf<R>;
  const R first_d = abs(pick(diagonals.d, diagonals.n, block.first, 1));
  R largest = first_d;
  R column(1);  // the squared norm of one column of the inverse, times that of `first_d`
  R columns(0);
  SHOAL_NO_UNROLL
  for (int i = begin; i < end; ++i) {
    const auto is_outside = Index(i) < block.first || !(Index(i) < block.last);
    const R e = abs(diagonals.e[i]);
    const R d = abs(diagonals.d[i + 1]);
    largest = select(is_outside, largest, max(largest, max(d, e)));
    columns = select(is_outside, columns, columns + column);
    if (i + 1 == end) break;
    const R reciprocal = R(1) / d;
    const R diagonal = squared_modulus(first_d * reciprocal);
    column = select(is_outside, column, fma(squared_modulus(e * reciprocal), column, diagonal));
  }
  // A zero on the diagonal or an overflow gives infinity or NaN, which fails the comparison.
  const R bound =
      R(static_cast<ScalarOf<R>>(kMostConditionForShift * diagonals.n)) * (first_d / largest);
  return select(columns < bound * bound || largest == R(0), Index(0), Index(1));
}

// Demmel and Kahan's test for negligible entries, which keeps every value's relative accuracy.
// Their mu estimates the least value of the rows so far.
template <class R>
SHOAL_INLINE void deflate_carefully(Diagonals<R> diagonals, Unreduced<R> block, R tolerance,
                                    int begin, int end) {
  R mu = abs(diagonals.d[begin]);
  SHOAL_NO_UNROLL
  for (int i = begin; i < end; ++i) {
    const R e = select(IndexOf<R>(i) < block.first, R(0), abs(diagonals.e[i]));
    const R d = abs(diagonals.d[i + 1]);
    const auto matters = e > tolerance * mu;
    diagonals.e[i] = select(matters || e == R(0), diagonals.e[i], R(0));
    mu = select(matters, d * (mu / (mu + e)), d);
  }
}

// A negligible entry on the diagonal would stop the bulge, and a step without a shift splits the
// block there.
template <class R, class Care>
SHOAL_INLINE R choose_shift(auto diagonals, Unreduced<R> block, Care care, int begin, int end) {
  const R shift =
      block.shift(diagonals, care, [](auto corner) { return nearer_singular_value<R>(corner); });
  R least = infinity<R>();
  diagonals.template for_each_step<4>(begin, end, [&](int i) {
    const IndexOf<R> row(i);
    least =
        select(row < block.first || !(row < block.last), least, min(least, abs(diagonals.d[i])));
  });
  const R floor = care.choose(R(0), tiny<R>());
  return select(shift > floor && least > fma(shift, unit_roundoff<R>(), floor), shift, R(0));
}

// The shift is good to a few roundoffs, and cannot resolve values that are closer than that.
template <class R>
SHOAL_INLINE R bidiagonal_tolerance() {
  return R(2) * unit_roundoff<R>();
}

// One Golub-Kahan step on the block. Outside it every rotation is the identity.
//
// In an ill-conditioned block a careful step is Demmel and Kahan's. It has no shift and
// subtracts nothing, so every entry keeps its relative accuracy.
template <class Team, class R, class Care>
SHOAL_INLINE void sweep_bidiagonal(auto diagonals, Unreduced<R> block, Care care, int begin,
                                   int end, auto follow) {
  Care zero_shift = care;
  if constexpr (Care::kIsCareful)
    zero_shift.is_needed = min(care.is_needed, is_ill_conditioned(diagonals, block, begin, end));

  // The first column of B^T B - shift^2, over a factor that keeps it in range.
  const R shift = zero_shift.choose(R(0), choose_shift(diagonals, block, care, begin, end));
  const R first_d = diagonals.pick_from(diagonals.d, diagonals.n, block.first);
  const R sum = abs(first_d) + shift;
  const R factor = power_of_two<R>(-exponent_of(sum));
  const R start = select(shift == R(0), first_d, (abs(first_d) - shift) * (sum * factor));
  const R start_weight = select(shift == R(0), R(1), first_d * factor);

  R beside_bulge(0);
  R cosine(1);
  R sine(0);
  R d = diagonals.d[begin];
  R next_e = diagonals.e[begin];
  const auto step = [&](int i) SHOAL_INLINE_LAMBDA {
    const IndexOf<R> row(i);
    const R e = select(row < block.first, R(0), next_e);
    next_e = diagonals.e[i + 1];  // a step early, since all that follows waits for it
    const R next_d = diagonals.d[i + 1];
    // Without a shift the bulge and its neighbour share the factor `sine`, which is left out.
    const Rotation<R> right(
        select(row == block.first, start, beside_bulge),
        select(row == block.first, start_weight, zero_shift.choose(R(1), sine)) * e, care);
    const R length = right.length * zero_shift.choose(sine, R(1));
    if (i > begin) diagonals.e[i - 1] = select(row > block.first, length, diagonals.e[i - 1]);

    const Rotation<R> left(right.first(d, cosine * e), right.sine * next_d, care);
    const R beside = zero_shift.choose(R(0), right.second(d, cosine * e));
    const R below = right.cosine * next_d;
    diagonals.d[i] = left.length;
    beside_bulge = zero_shift.choose(below, left.first(beside, below));
    d = left.second(beside, below);
    cosine = left.cosine;
    sine = left.sine;
    follow(0, i, left);
    follow(1, i, right);
  };
  diagonals.template for_each_step<kSweepUnrolling<Team, Care>>(begin, end, step);
  diagonals.set(diagonals.d, end, d);
  diagonals.set(diagonals.e, end - 1, beside_bulge * zero_shift.choose(sine, R(1)));
  if constexpr (Care::kIsCareful)
    deflate_carefully(diagonals, block, care.choose(R(2) * bidiagonal_tolerance<R>(), R(0)), begin,
                      end);
}

// Makes value j positive, and the leading entry of the original matrix's right vector too.
template <class V>
SHOAL_INLINE void fix_phase(Scratch<V> scratch, int j) {
  using R = RealOf<V>;
  const Job job = scratch.job;
  R& value = scratch.diagonals().d[j];
  if (job.has_vectors) {
    const Matrix<V> left = scratch.left().from(0, j);
    const Matrix<V> right = scratch.right().from(0, j);
    const V phase = leading_phase(right, job.n);
    scale_column(left, job.m, select(value < R(0), -phase, phase));
    scale_column(right, job.n, conj(phase));
  }
  value = abs(value);
}

template <class Team, bool kHasVectors, class V>
SHOAL_INLINE void diagonalise_bidiagonal(Scratch<V> scratch, Grading<Team, IndexOf<V>> grading) {
  using R = RealOf<V>;
  using Index = IndexOf<V>;
  const Diagonals<R> diagonals = scratch.diagonals();
  Index needs_care(0);
  if (grading.has_any) {
    const Unreduced<R> whole{Index(0), Index(diagonals.n - 1)};
    needs_care = min(grading.is_graded, is_ill_conditioned(diagonals, whole, 0, diagonals.n - 1));
    Team::sync();
  }
  iterate<Team, Method::kSvd, kHasVectors>(
      scratch, needs_care,
      [](R upper, R lower, auto care) {
        return care.choose(R(0), bidiagonal_tolerance<R>()) * (upper + lower);
      },
      [](auto... all) SHOAL_INLINE_LAMBDA { sweep_bidiagonal<Team>(all...); });
}

// Leaves the singular values in `diagonals().d`, U in `a` and W in `second`, with their order.
// `kHasVectors` is as for eigh.
template <class Team, bool kHasVectors = true, class V>
SHOAL_ONE_COPY void svd(Scratch<V> scratch) {
  scratch.job.method = Method::kSvd;  // as in eigh
  const auto grading = normalise_and_grade<Team>(scratch);
  bidiagonalise(scratch, grading);
  if (scratch.job.has_vectors) form_factors(scratch, grading);
  diagonalise_bidiagonal<Team, kHasVectors>(scratch, grading);
  for_each<Team>(0, scratch.job.rank(), [&](int j) { fix_phase(scratch, j); });
  Team::sync();
  sort<Team>(scratch, [](RealOf<V> value) { return -value; });
}

}  // namespace shoal::team
