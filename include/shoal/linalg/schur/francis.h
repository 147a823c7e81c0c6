// Francis's double-shift QR iteration on a Hessenberg matrix, as by dlahqr.
//
// A complex matrix takes the same steps, which need half the barriers and fewer loads than single
// shifts. Blocks of two rows are left as they are, for two_by_two.h.
#pragma once

#include "shoal/linalg/outcome.h"
#include "shoal/linalg/schur/two_by_two.h"

namespace shoal::team {

// LAPACK's bound, for a size of 10 or more. Fewer than two sweeps for each row are usual.
constexpr int kMostSweepsPerRow = 30;

// After so many sweeps without progress, and again after as many more, the shifts are exceptional.
constexpr int kSweepsBeforeException = 10;

// From here an entry need only be negligible beside the whole matrix. In a steeply graded one, a
// bulge can underflow before it reaches the entry that it should shrink.
constexpr int kSweepsBeforeNormwise = 35;

// Rows `first` to `last`, three or more, with no zero on their subdiagonal. `last` is 0 if there
// are no such rows.
template <class Index>
struct ActiveBlock {
  Index first;
  Index last;
};

// The test of Ahues and Tisseur, under which small eigenvalues keep their digits.
template <class V>
SHOAL_INLINE auto is_negligible(TwoByTwo<V> m, RealOf<V> floor) {
  using R = RealOf<V>;
  const R epsilon = unit_roundoff<R>() * R(2);
  const R below = pivot_size(m.c);
  const auto is_small = below <= epsilon * (pivot_size(m.a) + pivot_size(m.d));
  const auto hardly_moves_d =
      below * pivot_size(m.b) <= epsilon * pivot_size(m.d) * pivot_size(m.a + -m.d);
  return below <= floor || (is_small && hardly_moves_d);
}

// Sets negligible entries to zero down to row `last`, and finds the last block that is left.
template <class Team, class V>
SHOAL_INLINE ActiveBlock<IndexOf<V>> deflate(Matrix<V> h, IndexOf<V> last, RealOf<V> floor) {
  using Index = IndexOf<V>;
  const int end = highest(last) + 1;
  for_each<Team>(1, end, [&](int i) {
    const auto m = TwoByTwo<V>::at(h, i - 1);
    h(i, i - 1) = select(Index(i) <= last && is_negligible(m, floor), V(0), m.c);
  });
  Team::sync();
  ActiveBlock<Index> block{Index(0), Index(0)};
  for_each<Team>(2, end, [&](int i) {
    block.last = select(is_zero(h(i, i - 1)) || is_zero(h(i - 1, i - 2)), block.last, Index(i));
  });
  block.last = Team::max(block.last);
  for_each<Team>(1, end, [&](int i) {
    block.first = select(is_zero(h(i, i - 1)) && Index(i) < block.last, Index(i), block.first);
  });
  block.first = Team::max(block.first);
  return block;
}

template <class V>
struct Triple {
  V x0, x1, x2;
};

// A multiple of the block's first column of (h - s1)(h - s2). The shifts are the eigenvalues of its
// last two rows, or for real ones the nearer twice.
template <class V>
SHOAL_INLINE Triple<V> shifted_column(Matrix<V> h, int n, ActiveBlock<IndexOf<V>> block,
                                      IndexOf<V> stalls) {
  using R = RealOf<V>;
  using Index = IndexOf<V>;
  // Entry (i, j) of the three rows that begin at `corner`.
  const auto entry = [&](Index corner, int i, int j) {
    return pick(&h(i, j), n - 2, corner, h.row_stride + h.column_stride);
  };
  const Index end = max(block.last - Index(2), Index(0));
  const TwoByTwo<V> top{entry(block.first, 0, 0), entry(block.first, 0, 1),
                        entry(block.first, 1, 0), entry(block.first, 1, 1)};
  const V below_top = entry(block.first, 2, 1);
  TwoByTwo<V> bottom{entry(end, 1, 1), entry(end, 1, 2), entry(end, 2, 1), entry(end, 2, 2)};

  const Index turn = stalls % Index(2 * kSweepsBeforeException);
  const auto is_from_top = turn == Index(kSweepsBeforeException);
  const auto is_exceptional = is_from_top || (turn == Index(0) && stalls > Index(0));
  const R size = select(is_from_top, pivot_size(top.c) + pivot_size(below_top),
                        pivot_size(bottom.c) + pivot_size(entry(end, 1, 0)));
  const V centre = select(is_from_top, top.a, bottom.d) + V(size * R(0.75F));
  bottom = {select(is_exceptional, centre, bottom.a),
            select(is_exceptional, V(size * R(-0.4375F)), bottom.b),
            select(is_exceptional, V(size), bottom.c), select(is_exceptional, centre, bottom.d)};

  const Discriminant<V> found(bottom);
  const R imaginary = found.imaginary();
  const V shift = found.shift(found.gap());
  const V nearer = select(imaginary > R(0), (bottom.a + bottom.d) * R(0.5F), bottom.d + -shift);
  const V gap1 = top.a + -nearer;
  const V gap2 = kIsComplex<V> ? top.a + -(bottom.a + shift) : gap1;
  // One factor of each product is scaled to about 1, so that a small block's do not underflow.
  const R scale = power_of_two<V>(-exponent_of(pivot_size(gap1) + imaginary + pivot_size(top.c)));
  const V below = top.c * scale;
  return {
      add_product(add_product(V(imaginary * scale * imaginary), gap1 * scale, gap2), below, top.b),
      below * (gap2 + (top.d + -nearer)), below * below_top};
}

// I - tau v v^H, with v = (1, v1, v2), which takes x to (beta, 0, 0). Nothing here depends on the
// sign of a zero, which the steps of other matrices can change.
template <class V>
struct SmallReflection {
  V v1, v2, tau, beta;

  SHOAL_INLINE SmallReflection(Triple<V> x, auto is_wanted) {
    using R = RealOf<V>;
    const R tail = pivot_size(x.x1) + pivot_size(x.x2);
    const IndexOf<V> exponent = exponent_of(pivot_size(x.x0) + tail);
    const R scale = power_of_two<V>(-exponent);
    const auto reflects = is_wanted && tail > R(0);
    const V head = select(reflects, x.x0 * scale, V(1));
    const V x1 = select(reflects, x.x1 * scale, V(0));
    const V x2 = select(reflects, x.x2 * scale, V(0));
    const R length = sqrt(squared_modulus(head) + squared_modulus(x1) + squared_modulus(x2));
    const R signed_length = select(real_part(head) < R(0), -length, length);
    const V gap = head + V(signed_length);
    const V reciprocal = unscaled_reciprocal(gap);
    v1 = x1 * reciprocal;
    v2 = x2 * reciprocal;
    tau = select(reflects, gap / signed_length, V(0));
    beta = select(reflects, V(-signed_length * power_of_two<V>(exponent)), x.x0);
  }

  SHOAL_INLINE SmallReflection conjugated() const {
    SmallReflection other = *this;
    other.v1 = conj(v1);
    other.v2 = conj(v2);
    other.tau = conj(tau);
    return other;
  }

  // Multiplies three columns by it. At the matrix's edge v2 is zero, and `third` is 1.
  template <class Team>
  SHOAL_INLINE void apply(Matrix<V> a, int rows, int third) const {
    const V tau1 = tau * conj(v1);
    const V tau2 = tau * conj(v2);
    for_each_few_rows<Team>(a, rows, [&]<int kCount>(int, Matrix<V> x) {
      Triple<V> old[kCount];
      SHOAL_UNROLL
      for (int r = 0; r < kCount; ++r) old[r] = {x(r, 0), x(r, 1), x(r, third)};
      SHOAL_UNROLL
      for (int r = 0; r < kCount; ++r) {
        const V sum = add_product(add_product(old[r].x0, old[r].x1, v1), old[r].x2, v2);
        x(r, third) = subtract_product(old[r].x2, sum, tau2);
        x(r, 1) = subtract_product(old[r].x1, sum, tau1);
        x(r, 0) = subtract_product(old[r].x0, sum, tau);
      }
    });
  }
};

// Chases the bulge that `start` makes down the block.
template <class Team, class V>
SHOAL_INLINE void chase_bulge(SchurScratch<V> scratch, ActiveBlock<IndexOf<V>> block,
                              Triple<V> start) {
  using Index = IndexOf<V>;
  const int n = scratch.n;
  const Matrix<V> h = scratch.t();
  const int begin = lowest(select(block.last > Index(0), block.first, Index(n)));
  const int end = highest(block.last);
  const int top = scratch.has_vectors ? 0 : begin;
  const int right = scratch.has_vectors ? n : end + 1;
  SHOAL_NO_UNROLL
  for (int k = begin; Team::any(k < end); ++k) {
    const int third = k + 2 < n ? 2 : 1;
    const auto is_first = Index(k) == block.first;
    Triple<V> x = start;
    if (k > begin && k < end) {
      x = {select(is_first, start.x0, h(k, k - 1)), select(is_first, start.x1, h(k + 1, k - 1)),
           select(is_first, start.x2, third == 2 ? h(k + third, k - 1) : V(0))};
    }
    const SmallReflection<V> reflection(x, Index(k) >= block.first && Index(k) < block.last);
    if (k < end)
      reflection.conjugated().template apply<Team>(h.from(k, k).transposed(), right - k, third);
    Team::sync();
    if (k < end) {
      if (k > begin && Team::lane() == 0) {
        h(k, k - 1) = select(is_first, V(0), reflection.beta);
        h(k + 1, k - 1) = h(k + third, k - 1) = V(0);
      }
      const int rows = scratch.rows_of_z() + min(k + 3, end) + 1 - top;
      reflection.template apply<Team>(scratch.z().from(top, k), rows, third);
    }
    Team::sync();
  }
}

// Splits t into blocks of one or two rows, or records a failure.
template <class Team, class V>
SHOAL_INLINE void iterate_francis(SchurScratch<V> scratch) {
  using R = RealOf<V>;
  using Index = IndexOf<V>;
  const int n = scratch.n;
  const R tiny = power_of_two<R>(Index(-kExponentLimit<R>)) / unit_roundoff<R>();
  const R normwise = power_of_two<R>(Index(kWorkingExponent<R>)) * unit_roundoff<R>();
  ActiveBlock<Index> block{Index(0), Index(n - 1)};
  Index stalls(-1);
  SHOAL_NO_UNROLL
  for (int count = 0;; ++count) {
    const Index last = block.last;
    block = deflate<Team>(scratch.t(), last,
                          select(stalls < Index(kSweepsBeforeNormwise), tiny, normwise));
    if (!Team::any(highest(block.last) > 0) || count == kMostSweepsPerRow * max(n, 10)) break;
    stalls = select(block.last == last, stalls + Index(1), Index(0));
    const Triple<V> start = shifted_column(scratch.t(), n, block, stalls);
    Team::sync();
    chase_bulge<Team>(scratch, block, start);
  }
  record_convergence<Team, V>(scratch, block.last == Index(0));
}

}  // namespace shoal::team
