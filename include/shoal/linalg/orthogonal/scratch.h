// One matrix's working memory, laid out as job.h measures it.
#pragma once

#include "shoal/blas/givens.h"
#include "shoal/linalg/orthogonal/job.h"
#include "shoal/scope/team/entries.h"

namespace shoal::team {

// A real tridiagonal or upper bidiagonal matrix: its diagonal, and the one beside it.
template <class R>
struct Diagonals {
  R* d;
  R* e;
  int n;

  // An iteration indexes `d` and `e` through these, so that they can be in registers instead.
  // The first index may differ between the matrices of a SIMD value.
  SHOAL_INLINE R pick_from(const R* entries, int count, IndexOf<R> index) const {
    return pick(entries, count, index, 1);
  }
  SHOAL_INLINE void set(R* entries, int index, R value) const { entries[index] = value; }

  // Calls `step(i)` for each i in [begin, end) in order.
  template <int kUnrolling>
  SHOAL_INLINE void for_each_step(int begin, int end, auto step) const {
    SHOAL_UNROLL_BY(kUnrolling)
    for (int i = begin; i < end; ++i) step(i);
  }
};

template <class V>
struct Scratch {
  using R = RealOf<V>;

  Job job;
  V* matrices;
  V* vectors;

  SHOAL_INLINE Matrix<V> a() const {
    if (job.is_by_rows()) return {matrices, job.stride(job.stored_columns()), 1};
    return {matrices, 1, job.stride(job.rows())};
  }

  // An SVD's other factor, or a block of right-hand sides.
  SHOAL_INLINE Matrix<V> second() const {
    V* data = matrices + job.first_matrix_size();
    if (job.is_by_rows()) return {data, job.stride(job.rhs_block), 1};
    return {data, 1, job.stride(job.rank())};
  }

  // An SVD's factors, as those of the matrix that was given.
  SHOAL_INLINE Matrix<V> left() const { return job.works_on_transpose() ? second() : a(); }
  SHOAL_INLINE Matrix<V> right() const { return job.works_on_transpose() ? a() : second(); }

  SHOAL_INLINE V* taus() const { return vectors; }
  SHOAL_INLINE V* spare() const { return vectors + job.rank(); }

  // Results are multiplied by one of these two, which are both NaN after a failure. The first
  // undoes the scaling of the matrix, and the second is 1.
  SHOAL_INLINE R& scale() const { return reals(0)[-2]; }
  SHOAL_INLINE R& unit() const { return reals(0)[-1]; }

  SHOAL_INLINE Diagonals<R> diagonals() const { return {reals(0), reals(1), job.rank()}; }
  SHOAL_INLINE IndexOf<V>* order() const { return reinterpret_cast<IndexOf<V>*>(reals(2)); }
  // The reduction's pivots are undone before there is an order.
  SHOAL_INLINE IndexOf<V>* pivots() const { return order(); }
  SHOAL_INLINE Rotations<R> rotations(int side) const {
    return {reals(3 + 2 * side), reals(4 + 2 * side)};
  }
  // As Matrix::shifted.
  SHOAL_INLINE Scratch shifted(int distance) const {
    return {job, matrices + distance, vectors + distance};
  }

  SHOAL_INLINE R* reals(int index) const {
    return reinterpret_cast<R*>(vectors + job.entry_count()) + 2 + index * job.rank();
  }
};

// The base of an operation that works in a Scratch.
template <Method kMethod, bool kHasVectors>
struct Orthogonal {
  static SHOAL_INLINE constexpr Job job_of(Spec spec) {
    return {kMethod,       spec.m,       spec.n,
            kHasVectors,   spec.options, spec.k < kWidestRhsBlock ? spec.k : kWidestRhsBlock,
            spec.alignment};
  }

  static SHOAL_INLINE constexpr Footprint footprint(Spec spec, bool is_complex) {
    return {job_of(spec).matrix_size(), job_of(spec).vector_size(is_complex)};
  }

  template <class Team, class V>
  static SHOAL_INLINE Scratch<V> load(Context<Team, V> context, auto a) {
    const Scratch<V> scratch{job_of(context.spec), context.matrices, context.vectors};
    a.load(scratch.job.works_on_transpose() ? scratch.a().transposed() : scratch.a());
    return scratch;
  }
};

template <class Team, Method kMethod, bool kHasVectors = false>
// NOLINTNEXTLINE(modernize-avoid-c-style-cast): Clang makes one of the argument `kMethod`.
constexpr Job kSizedJob = Orthogonal<kMethod, kHasVectors>::job_of(Team::kSpec);

// The exponent field of the largest entry in row i, from column `begin` to `end`.
template <class V>
SHOAL_INLINE IndexOf<V> row_field(Matrix<V> a, int i, int begin, int end) {
  IndexOf<V> field(0);
  SHOAL_UNROLL_SOME
  for (int j = begin; j < end; ++j) field = max(field, largest_exponent_field(a(i, j)));
  return field;
}

// A reflection can make an entry larger than the matrix's by twice the root of its rows.
constexpr int kQrHeadroom = 8;

// The exponent fields of a matrix's largest entry, and of that in the least of one lane's columns.
template <class Index>
struct Fields {
  Index largest;
  Index least;
};

// From the matrix's largest field, sets `scale` and `unit`, and returns the function that scales an
// entry exactly. A matrix that is not finite becomes zero. QR scales down only as far as it must,
// or it could lose a small column.
template <class Team, class V>
SHOAL_INLINE auto choose_scaling(Scratch<V> scratch, IndexOf<V> largest) {
  using R = RealOf<V>;
  using Index = IndexOf<V>;
  const auto is_finite = largest < Index(kNotFinite<V>);
  const Index limit(kExponentLimit<V>);
  const Index size = exponent_from_field<V>(largest);
  const Index exponent = scratch.job.iterates()
                             ? max(size - Index(kWorkingExponent<V>), -limit)
                             : max(min(size, Index(0)), size - limit + Index(kQrHeadroom));
  if (Team::lane() == 0) {
    scratch.unit() = select(is_finite, R(1), not_a_number<R>());
    scratch.scale() = scratch.unit() * power_of_two<V>(exponent);
  }
  const R factor = power_of_two<V>(-exponent);
  return [=](V x) { return select(is_finite, x * factor, V(0)); };
}

// Scales the matrix, and returns its fields from before.
template <class Team, class V>
SHOAL_INLINE Fields<IndexOf<V>> normalise(Scratch<V> scratch) {
  using Index = IndexOf<V>;
  const Matrix<V> a = scratch.a().transposed();
  const int rows = scratch.job.rows();
  const int columns = scratch.job.columns();
  const Index not_finite(kNotFinite<V>);
  Fields<Index> fields{Index(0), not_finite};
  for_each<Team>(0, columns, [&](int j) {
    const Index field = row_field(a, j, 0, rows);
    fields = {max(fields.largest, field), min(fields.least, field)};
  });
  fields.largest = Team::max(fields.largest);
  const auto scaled = choose_scaling<Team>(scratch, fields.largest);
  for_each<Team>(0, columns, [&](int j) {
    overwrite<1>(a.from(j, 0), rows, [&](int, int i) { return scaled(a(j, i)); });
  });
  Team::sync();
  return fields;
}

}  // namespace shoal::team
