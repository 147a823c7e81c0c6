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

  // See shoal/linalg/outcome.h.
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
  static SHOAL_INLINE Scratch<V> scratch_of(Context<Team, V> context) {
    return {job_of(context.spec), context.matrices, context.vectors};
  }

  template <class Team, class V>
  static SHOAL_INLINE Scratch<V> load(Context<Team, V> context, auto a) {
    const Scratch<V> scratch = scratch_of(context);
    a.load(scratch.job.works_on_transpose() ? scratch.a().transposed() : scratch.a());
    return scratch;
  }
};

template <class Team, Method kMethod, bool kHasVectors = false>
// NOLINTNEXTLINE(modernize-avoid-c-style-cast): Clang makes one of the argument `kMethod`.
constexpr Job kSizedJob = Orthogonal<kMethod, kHasVectors>::job_of(Team::kSpec);

}  // namespace shoal::team
