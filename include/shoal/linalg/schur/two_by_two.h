// The Schur form of a 2 x 2 matrix, as by lanv2, and of each such block on a diagonal.
#pragma once

#include "shoal/core/divisor.h"
#include "shoal/core/principal_sqrt.h"
#include "shoal/linalg/schur/scratch.h"

namespace shoal::team {

template <class V>
struct TwoByTwo {
  V a, b, c, d;

  static SHOAL_INLINE TwoByTwo at(Matrix<V> t, int i) {
    return {t(i, i), t(i, i + 1), t(i + 1, i), t(i + 1, i + 1)};
  }
};

// Its eigenvalues are (a + d) / 2 +- sqrt(p^2 + bc), where p = (a - d) / 2. They are found here
// from entries that are multiplied by `scale`, so that those products do not underflow.
template <class V>
struct Discriminant {
  using R = RealOf<V>;
  using Index = IndexOf<V>;

  R scale;
  R unscale;
  V p, b, c;
  V value;

  SHOAL_INLINE explicit Discriminant(TwoByTwo<V> m) {
    p = (m.a + -m.d) * R(0.5F);
    const Index field = max(largest_exponent_field(p),
                            max(largest_exponent_field(m.b), largest_exponent_field(m.c)));
    const Index exponent =
        min(Index(kWorkingExponent<V>) - exponent_from_field<V>(field), Index(kExponentLimit<V>));
    scale = power_of_two<V>(exponent);
    unscale = power_of_two<V>(-exponent);
    p = p * scale;
    b = m.b * scale;
    c = m.c * scale;
    value = add_product(b * c, p, p);
  }

  // Of a real matrix's conjugate pair. It is 0 for any other eigenvalues.
  SHOAL_INLINE R imaginary() const {
    if constexpr (kIsComplex<V>) {
      return R(0);
    } else {
      return sqrt(max(-value, R(0))) * unscale;
    }
  }

  // For those others: p plus the root that does not cancel it. (gap, c) is an eigenvector.
  SHOAL_INLINE V gap() const {
    V root;
    if constexpr (kIsComplex<V>) {
      root = principal_sqrt(value);
    } else {
      root = sqrt(max(value, R(0)));
    }
    return p + select(real_part(conj(p) * root) < R(0), -root, root);
  }

  // They are a + shift and d - shift, so a small one keeps its digits.
  SHOAL_INLINE V shift(V gap) const {
    return pivot_divisor<ZeroPivot::kKeep>(gap).divide(b * c) * unscale;
  }
};

// The form is G^H m G, where G has the columns (cosine, sine) and (-conj(sine), conj(cosine)).
template <class V>
struct StandardForm {
  TwoByTwo<V> form;
  V cosine;
  V sine;
  RealOf<V> imaginary;
};

// (x, y) over its length. They must not both be zero.
template <class V>
SHOAL_INLINE void normalise_pair(V& x, V& y) {
  const RealOf<V> scale = power_of_two<V>(
      -exponent_from_field<V>(max(largest_exponent_field(x), largest_exponent_field(y))));
  const RealOf<V> length = sqrt(squared_modulus(x * scale) + squared_modulus(y * scale));
  x = x * scale / length;
  y = y * scale / length;
}

// For a real matrix whose eigenvalues are a conjugate pair: equal entries on the diagonal, and
// entries of opposite signs beside it. A rotation keeps b - c and the discriminant, which give
// those two without cancellation.
template <class R>
SHOAL_INLINE StandardForm<R> equalise_diagonal(TwoByTwo<R> m, const Discriminant<R>& found) {
  const auto is_upper_larger = abs(found.b) >= abs(found.c);
  const R larger = select(is_upper_larger, found.b, found.c);
  const R sign = select(larger < R(0), R(-1), R(1));
  const R sum = abs(found.b + found.c);
  const R twice_p = found.p + found.p;
  const R radius = sqrt(fma(sum, sum, twice_p * twice_p));
  const R new_larger = sign * (radius + abs(found.b - found.c)) * R(0.5F);
  const R new_lesser = found.value / new_larger * found.unscale;

  R cosine = select(radius == R(0), R(1), radius + sum);
  R sine = select(radius == R(0), R(0), -sign * twice_p);
  normalise_pair(cosine, sine);
  const R mean = (m.a + m.d) * R(0.5F);
  return {{mean, select(is_upper_larger, new_larger * found.unscale, new_lesser),
           select(is_upper_larger, new_lesser, new_larger * found.unscale), mean},
          cosine,
          sine,
          select(new_lesser == R(0), R(0), found.imaginary())};
}

// For a matrix whose entry c is not zero.
template <class V>
SHOAL_INLINE StandardForm<V> standardise(TwoByTwo<V> m) {
  using R = RealOf<V>;
  const Discriminant<V> found(m);
  V cosine = found.gap();
  V sine = found.c;
  const V shift = found.shift(cosine);
  normalise_pair(cosine, sine);
  const V x = conj(cosine);
  const V y = conj(sine);
  const V corner = subtract_product(x * subtract_product(m.b * x, m.a + -m.d, y), m.c * y, y);
  const StandardForm<V> triangle{{m.a + shift, corner, V(0), m.d + -shift}, cosine, sine, R(0)};
  if constexpr (kIsComplex<V>) {
    return triangle;
  } else {
    const StandardForm<V> pair = equalise_diagonal(m, found);
    const auto is_pair = pair.imaginary > R(0);
    const auto choose = [&](R of_pair, R of_triangle) {
      return select(is_pair, of_pair, of_triangle);
    };
    return {{choose(pair.form.a, triangle.form.a), choose(pair.form.b, corner),
             choose(pair.form.c, R(0)), choose(pair.form.d, triangle.form.d)},
            choose(pair.cosine, cosine),
            choose(pair.sine, sine),
            choose(pair.imaginary, R(0))};
  }
}

// Takes t from blocks of one or two rows to its Schur form, and lists its eigenvalues.
template <class Team, class V>
SHOAL_INLINE void standardise_blocks(SchurScratch<V> scratch) {
  using R = RealOf<V>;
  const int n = scratch.n;
  const Matrix<V> t = scratch.t();
  V* const cosines = scratch.spare(0);
  V* const sines = scratch.spare(1);
  for_each<Team>(0, n, [&](int i) { scratch.imaginary()[i] = R(0); });
  Team::sync();
  // Places that overlap must take turns, since each is written whether it holds a block or not.
  SHOAL_NO_UNROLL
  for (int parity = 0; parity < 2; ++parity) {
    for_each<Team>(0, (n - parity) / 2, [&](int half) {
      const int i = 2 * half + parity;
      const auto m = TwoByTwo<V>::at(t, i);
      const auto is_split = is_zero(m.c);
      const StandardForm<V> found = standardise(m);
      t(i, i) = select(is_split, m.a, found.form.a);
      t(i, i + 1) = select(is_split, m.b, found.form.b);
      t(i + 1, i) = select(is_split, V(0), found.form.c);
      t(i + 1, i + 1) = select(is_split, m.d, found.form.d);
      cosines[i] = select(is_split, V(1), found.cosine);
      sines[i] = select(is_split, V(0), found.sine);
      R* const imaginary = scratch.imaginary() + i;
      imaginary[0] = select(is_split, imaginary[0], found.imaginary);
      imaginary[1] = select(is_split, imaginary[1], -found.imaginary);
    });
    Team::sync();
  }
  for_each<Team>(0, n, [&](int i) { scratch.diagonal()[i] = t(i, i); });

  // Each of some rows is rotated in its columns from `begin(row)` to `end(row)`.
  const auto rotate_rows = [&](Matrix<V> a, int rows, auto oriented, auto begin, auto end) {
    for_each<Team>(0, rows, [&](int row) {
      SHOAL_UNROLL_SOME
      for (int i = begin(row); i < end(row); ++i) {
        const V cosine = oriented(cosines[i]);
        const V sine = oriented(sines[i]);
        const V left = a(row, i);
        const V right = a(row, i + 1);
        a(row, i) = add_product(left * cosine, right, sine);
        a(row, i + 1) = subtract_product(right * conj(cosine), left, conj(sine));
      }
    });
  };
  Team::sync();
  if (!scratch.has_vectors) return;
  rotate_rows(
      t.transposed(), n, [](V x) { return conj(x); }, [](int) { return 0; },
      [](int column) { return column - 1; });
  Team::sync();
  rotate_rows(
      scratch.z(), 2 * n, [](V x) { return x; }, [&](int row) { return max(row - n + 1, 0); },
      [&](int) { return n - 1; });
  Team::sync();
}

}  // namespace shoal::team
