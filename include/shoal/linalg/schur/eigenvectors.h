// Right eigenvectors from a Schur form, as by trevc, scaled as by geev.
//
// For a real matrix they stay real until they are stored: the two columns of a conjugate pair hold
// the real and the imaginary part of its first vector.
#pragma once

#include "shoal/core/divisor.h"
#include "shoal/linalg/schur/scratch.h"

namespace shoal::team {

// A vector is scaled down when a new entry would have a larger exponent than this.
constexpr int kLargestVectorExponent = 20;

// The complex number for column j of a row, whose real storage is `at(column)`. Both columns of a
// pair get that of the first.
template <class V>
SHOAL_INLINE Complex<RealOf<V>> of_pair(SchurScratch<V> scratch, int j, auto at) {
  if constexpr (kIsComplex<V>) {
    return at(j);
  } else {
    const V side = scratch.imaginary()[j];
    const V own = at(j);
    return {select(side < V(0), at(max(j - 1, 0)), own),
            select(side > V(0), at(min(j + 1, scratch.n - 1)), select(side < V(0), own, V(0)))};
  }
}

// Division in a back-substitution that may be singular, and whose solution may grow without bound.
template <class R>
class GuardedDivision {
 public:
  SHOAL_INLINE explicit GuardedDivision(Complex<R> eigenvalue)
      : floor_(max(unit_roundoff<R>() * pivot_size(eigenvalue), power_of_two<R>(Index(kFloor)))) {}

  SHOAL_INLINE Complex<R> floored(Complex<R> divisor) const {
    return select(pivot_size(divisor) < floor_, Complex<R>(floor_), divisor);
  }

  // Sets `factor` to that by which the quotient, and so the rest of the vector, is scaled.
  SHOAL_INLINE Complex<R> divide(Complex<R> x, Complex<R> divisor, R& factor) const {
    divisor = floored(divisor);
    const Index excess = largest_exponent_field(x) - largest_exponent_field(divisor);
    factor = power_of_two<R>(select(excess > Index(kLargestVectorExponent), -excess, Index(0)));
    return Divisor<Complex<R>>(divisor).divide(x * factor);
  }

 private:
  using Index = IndexOf<R>;
  // So that no factor underflows: a sum is at most 2^16 of a matrix's and a vector's entries.
  static constexpr int kFloor =
      kWorkingExponent<R> + kLargestVectorExponent + 20 - kExponentLimit<R>;

  R floor_;
};

// Two entries of a vector, and the factor for those after them.
template <class R>
struct BlockSolution {
  Complex<R> upper;
  Complex<R> lower;
  R factor;
};

// Solves [[d, b], [c, d]] x = (upper, lower) with partial pivoting, as laln2 does.
template <class R>
SHOAL_INLINE BlockSolution<R> solve_block(GuardedDivision<R> guard, Complex<R> d, R b, R c,
                                          Complex<R> upper, Complex<R> lower) {
  using C = Complex<R>;
  const auto swaps = abs(c) > pivot_size(d);
  const C pivot = guard.floored(select(swaps, C(c), d));
  const C beside = select(swaps, d, C(b));
  const C first = select(swaps, lower, upper);
  const C multiplier = Divisor<C>(pivot).divide(select(swaps, d, C(c)));
  R factor;
  R more;
  const C last = guard.divide(subtract_product(select(swaps, upper, lower), multiplier, first),
                              subtract_product(select(swaps, C(b), d), multiplier, beside), factor);
  const C head = guard.divide(subtract_product(first * factor, beside, last), pivot, more);
  return {head, last * more, factor * more};
}

// A vector's entry on the diagonal. A pair's block has the vector (1, i w / b), here scaled.
template <class V>
SHOAL_INLINE V first_entry(SchurScratch<V> scratch, int i) {
  if constexpr (kIsComplex<V>) {
    return V(1);
  } else {
    const V w = scratch.imaginary()[i];
    const V beside = select(w > V(0), abs(scratch.t()(min(i + 1, scratch.n - 1), i)),
                            -scratch.t()(max(i - 1, 0), i));
    return select(w == V(0), V(1), max(min(w / beside, V(1)), V(-1)));
  }
}

// Overwrites t's upper triangle with its eigenvectors, from the last row up. A lane keeps to its
// own columns. The second row of a block waits for the first, with its sums in the other spare.
template <class Team, class V>
SHOAL_INLINE void substitute_eigenvectors(SchurScratch<V> scratch) {
  using R = RealOf<V>;
  using C = Complex<R>;
  const int n = scratch.n;
  const Matrix<V> t = scratch.t();
  SHOAL_NO_UNROLL
  for (int i = n - 1; i >= 0; --i) {
    V* const sums = scratch.spare(i % 2);
    const int next = min(i + 1, n - 1);
    const auto opens = scratch.imaginary()[i] > R(0);
    const V b = select(opens, t(i, next), V(0));
    const V c = select(opens, t(next, i), V(0));
    for_each<Team>(i + 1, n, [&](int j) {
      V sum = -select(opens, V(0), t(i, i + 1) * t(i + 1, j));
      SHOAL_UNROLL_SOME
      for (int k = i + 2; k <= j; ++k) sum = subtract_product(sum, t(i, k), t(k, j));
      sums[j] = sum;
    });
    Team::sync();

    for_each<Team>(i + 1, n, [&](int j) {
      const GuardedDivision<R> guard(scratch.eigenvalue(j));
      R factor;
      V entry;
      V below = t(i + 1, j);
      if constexpr (kIsComplex<V>) {
        entry = guard.divide(sums[j], scratch.diagonal()[i] + -scratch.diagonal()[j], factor);
        below = below * factor;
      } else {
        const R w = scratch.imaginary()[j];
        const auto is_outside = IndexOf<V>(j) > IndexOf<V>(i + 1);
        const auto has_two_rows = opens && is_outside;
        const auto is_due = has_two_rows || scratch.imaginary()[i] == R(0);
        const V* const waiting = scratch.spare(1 - i % 2);
        const BlockSolution<R> x = solve_block(
            guard, C{scratch.diagonal()[i] - scratch.diagonal()[j], -abs(w)}, b, c,
            select(is_due, of_pair(scratch, j, [&](int k) { return sums[k]; }), C(0)),
            select(has_two_rows, of_pair(scratch, j, [&](int k) { return waiting[k]; }), C(0)));
        factor = x.factor;
        entry = select(w < R(0), x.upper.im, x.upper.re);
        below = select(has_two_rows, select(w < R(0), x.lower.im, x.lower.re), below * factor);
      }
      t(i, j) = entry;
      t(i + 1, j) = below;
      if (holds_for_any<Solo<>, V>(factor < R(1))) {
        SHOAL_NO_UNROLL
        for (int k = i + 2; k <= j; ++k) t(k, j) = t(k, j) * factor;
      }
    });
    if (Team::lane() == 0) t(i, i) = first_entry(scratch, i);
    Team::sync();
  }
}

// z = z x, for an upper triangular x.
template <class Team, class V>
SHOAL_INLINE void multiply_by_triangle(Matrix<V> z, Matrix<V> x, int n) {
  for_each_few_rows<Team>(z, n, [&]<int kCount>(int, Matrix<V> rows) {
    SHOAL_NO_UNROLL
    for (int j = n - 1; j >= 0; --j) {
      V products[kCount];
      multiply_rows(rows, j + 1, [&](int k) { return x(k, j); }, products);
      SHOAL_UNROLL
      for (int r = 0; r < kCount; ++r) rows(r, j) = products[r];
    }
  });
  Team::sync();
}

template <class V>
SHOAL_INLINE Complex<RealOf<V>> unscaled_entry(SchurScratch<V> scratch, int i, int j) {
  return of_pair(scratch, j, [&](int k) { return scratch.z()(i, k); });
}

// Finds each vector's largest entry, and the factor that makes that positive and the length 1.
template <class Team, class V>
SHOAL_INLINE void find_normalisation(SchurScratch<V> scratch) {
  using R = RealOf<V>;
  using Index = IndexOf<V>;
  for_each<Team>(0, scratch.n, [&](int j) {
    Index field(0);
    SHOAL_UNROLL_SOME
    for (int i = 0; i < scratch.n; ++i)
      field = max(field, largest_exponent_field(unscaled_entry(scratch, i, j)));
    const R scale = power_of_two<V>(-exponent_from_field<V>(field));
    Complex<R> largest(0);
    Index row(0);
    R squares(0);
    SHOAL_UNROLL_SOME
    for (int i = 0; i < scratch.n; ++i) {
      const Complex<R> entry = unscaled_entry(scratch, i, j) * scale;
      const auto leads = squared_modulus(entry) > squared_modulus(largest);
      largest = select(leads, entry, largest);
      row = select(leads, Index(i), row);
      squares = squares + squared_modulus(entry);
    }
    const Complex<R> factor =
        conj(largest) / sqrt(squares * squared_modulus(largest)) * scale * scratch.unit();
    scratch.spare(0)[j] = V(factor.re);
    scratch.spare(1)[j] = V(factor.im);
    scratch.leading_rows()[j] = row;
  });
  Team::sync();
}

// After `schur`. Read them with `eigenvector_entry`.
template <class Team, class V>
SHOAL_ONE_COPY void find_eigenvectors(SchurScratch<V> scratch) {
  substitute_eigenvectors<Team>(scratch);
  multiply_by_triangle<Team>(scratch.z(), scratch.t(), scratch.n);
  find_normalisation<Team>(scratch);
}

template <class V>
SHOAL_INLINE Complex<RealOf<V>> eigenvector_entry(SchurScratch<V> scratch, int i, int j) {
  using R = RealOf<V>;
  const Complex<R> factor{real_part(scratch.spare(0)[j]), real_part(scratch.spare(1)[j])};
  const Complex<R> entry = unscaled_entry(scratch, i, j) * factor;
  const R im = select(scratch.leading_rows()[j] == IndexOf<V>(i), R(0) * scratch.unit(), entry.im);
  return Complex<R>{entry.re, select(scratch.imaginary()[j] < R(0), -im, im)} + Complex<R>(0);
}

}  // namespace shoal::team
