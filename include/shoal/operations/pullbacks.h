// The reverse-mode derivatives of inv, cholesky, qr and eigh, on one item.
//
// Each gets an operation's results and then their cotangents, and stores its operand's cotangent.
// As in JAX, a cotangent is the conjugate of a gradient. The forward rules that these transpose are
// in src/shoal/linalg.
//
// gemm reads its second factor fastest along the rows. So a product that the next one needs
// transposed is written so.
#pragma once

#include "shoal/blas/gemm.h"
#include "shoal/blas/trsm/team.h"
#include "shoal/linalg/cholesky/pullback.h"
#include "shoal/scope/view.h"

namespace shoal::operations {

// Scratch for `kMatrices` of the operand's size, and `kVectors` of its width.
template <int kMatrices, int kVectors = 0>
struct Pullback {
  static SHOAL_INLINE constexpr team::Footprint footprint(Spec spec, bool /*is_complex*/) {
    return {kMatrices * matrix_size(spec) + kVectors * vector_size(spec)};
  }

 protected:
  // To fetch, to flush, or to be gemm's second factor.
  template <class Team, class V>
  static SHOAL_INLINE team::Matrix<V> aligned(team::Context<Team, V> context, int place) {
    return {context.matrices + place * matrix_size(context.spec),
            team::stride_for_gemm(context.spec.n), 1};
  }

  // For lanes that take rows as well as columns, and need other banks either way.
  template <class Team, class V>
  static SHOAL_INLINE team::Matrix<V> staggered(team::Context<Team, V> context, int place) {
    return {aligned(context, place).data, context.spec.n | 1, 1};
  }

  template <class Team, class V>
  static SHOAL_INLINE team::Matrix<V> vector(team::Context<Team, V> context, int place) {
    return {aligned(context, kMatrices).data + place * vector_size(context.spec), context.spec.n,
            1};
  }

  // A lane takes a row from the diagonal, so that neither an entry nor its mirror image shares a
  // bank.
  template <class Team>
  static SHOAL_INLINE void for_each_below(int n, auto visit) {
    team::for_each<Team>(1, n, [&](int i) {
      SHOAL_UNROLL_SOME
      for (int j = i - 1; j >= 0; --j) visit(i, j);
    });
    Team::sync();
  }

 private:
  static SHOAL_INLINE constexpr int matrix_size(Spec spec) {
    const int stride = spec.n % 8 == 0 ? team::stride_for_gemm(spec.n) : spec.n | 1;
    return ((spec.m > spec.n ? spec.m : spec.n) * stride + 3) & -4;
  }
  static SHOAL_INLINE constexpr int vector_size(Spec spec) { return (spec.n + 3) & -4; }
};

// -X^T C X^T
struct InvPullback : Pullback<3> {
  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto inverse, auto cotangent,
                               auto pulled) {
    const int n = context.spec.n;
    const team::Matrix<V> x = aligned(context, 0);
    const team::Matrix<V> c = aligned(context, 1);
    const team::Matrix<V> between = aligned(context, 2);
    inverse.fetch(x);
    cotangent.fetch(c);
    cotangent.await();
    team::gemm<Team>(c.transposed(), x, between, n, n, n, [](int, int, V sum) { return sum; });
    team::gemm<Team>(x, between, c.transposed(), n, n, n, [](int, int, V sum) { return -sum; });
    pulled.flush(c);
  }
};

// The entries that were read for the Hermitian matrix share its cotangent. L's zeros are constants,
// so what their cotangents hold must not count, even if it is NaN.
struct CholeskyPullback : Pullback<2> {
  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto factor, auto cotangent,
                               auto pulled) {
    // Transposed, an upper factor and its cotangent are the conjugates of the lower ones.
    const bool is_upper = context.spec.options.triangle == Triangle::kUpper;
    const auto as_lower = [&](team::Matrix<V> a) { return is_upper ? a.transposed() : a; };
    const team::Matrix<V> u = as_lower(aligned(context, 0)).transposed();
    const team::Matrix<V> c = aligned(context, 1);
    const int n = context.spec.n;
    const Uplo uplo = context.spec.options.uplo;
    if constexpr (team::kIsPack<V>) {
      factor.fetch(aligned(context, 0), is_upper ? Uplo::kUpper : Uplo::kLower);
      cotangent.fetch(c, is_upper ? Uplo::kUpper : Uplo::kLower);
    } else {
      factor.fetch(aligned(context, 0));
      cotangent.fetch(c);
      cotangent.await();
    }
    team::pull_back_cholesky<Team>(u, as_lower(c), n);
    if (uplo != Uplo::kMeanOfBoth) {
      const team::Matrix<V> s = uplo == Uplo::kLower ? c : c.transposed();
      for_each_below<Team>(n, [&](int i, int j) {
        s(i, j) = s(i, j) + s(i, j);
        s(j, i) = V(0);
      });
    }
    pulled.flush(c);
  }
};

// (C_Q + conj(Q H)) R^-T, where H is Hermitian with the lower triangle of R C_R^T - C_Q^T Q. For a
// reduced factorization with m >= n.
struct QrPullback : Pullback<5> {
  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto q_factor, auto r_factor,
                               auto q_cotangent, auto r_cotangent, auto pulled) {
    const int m = context.spec.m;
    const int n = context.spec.n;
    const team::Matrix<V> q = aligned(context, 0);
    const team::Matrix<V> r = aligned(context, 1);
    const team::Matrix<V> c_q = aligned(context, 2);
    const team::Matrix<V> c_r = aligned(context, 3);
    const team::Matrix<V> h = aligned(context, 4);
    q_factor.fetch(q);
    r_factor.fetch(r);
    q_cotangent.fetch(c_q);
    r_cotangent.fetch(c_r);
    r_cotangent.await();
    // R's zeros are constants, so what their cotangents hold must not count, even if it is NaN.
    for_each_below<Team>(n, [&](int i, int j) {
      c_r(i, j) = c_r(j, i);
      c_r(j, i) = V(0);
    });
    // Of these rows, it leaves out the zeros of R and the columns that are above the diagonal.
    const auto find_rows_of_h = [&](int top, int rows) SHOAL_INLINE_LAMBDA {
      const team::Matrix<V> part = h.from(top, 0);
      team::gemm<Team>(r.from(top, top), c_r.from(top, 0), part, rows, n - top, top + rows,
                       [](int, int, V sum) { return sum; });
      team::gemm<Team>(c_q.transposed().from(top, 0), q, part, rows, m, top + rows,
                       [&](int i, int j, V sum) {
                         const V entry = part(i, j) + -sum;
                         return top + i == j ? V(real_part(entry)) : entry;
                       });
    };
    if constexpr (team::kIsPack<V>) {
      for (int top = 0; top < n; top += Team::kTogether)
        find_rows_of_h(top, min(Team::kTogether, n - top));
    } else {
      find_rows_of_h(0, n);  // A GPU needs them all to fill its lanes.
    }
    for_each_below<Team>(n, [&](int i, int j) { h(j, i) = conj(h(i, j)); });

    const team::Matrix<V> b = staggered(context, 3);
    team::gemm<Team>(q, h, b, m, n, n, [&](int i, int j, V sum) { return c_q(i, j) + conj(sum); });
    team::prepare_diagonal<Team>(r, n);
    team::back_substitute<Team>(r, b.transposed(), n, m);
    pulled.store(b, AsItIs{});
  }
};

// conj(V) K V^T, where K is V^T C_V over the gaps between the values, with their cotangents on its
// diagonal. The values come as entries of the matrix's type.
struct EighPullback : Pullback<3, 2> {
  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto vectors, auto values,
                               auto vector_cotangent, auto value_cotangent, auto pulled) {
    using R = RealOf<V>;
    const int n = context.spec.n;
    const team::Matrix<V> v = aligned(context, 0);
    const team::Matrix<V> c = aligned(context, 1);
    const team::Matrix<V> k = aligned(context, 2);
    const team::Matrix<V> w = vector(context, 0);
    const team::Matrix<V> c_w = vector(context, 1);
    vectors.fetch(v);
    values.fetch(w);
    vector_cotangent.fetch(c);
    value_cotangent.fetch(c_w);
    value_cotangent.await();
    const auto gap = [&](int i, int j) { return real_part(w(0, j)) - real_part(w(0, i)); };
    team::gemm<Team>(c.transposed(), v, k, n, n, n, [&](int j, int i, V sum) {
      const R own = real_part(c_w(0, j));
      const V entry =
          i == j ? sum * R(0) + V(own) : sum * select(gap(i, j) == R(0), R(0), R(1) / gap(i, j));
      // The vector of a repeated value has no derivative. If it is needed, neither has the matrix.
      const R before = j > 0 ? gap(j - 1, j) : R(1);
      const R after = j + 1 < n ? gap(j, j + 1) : R(1);
      const V if_repeated = select(is_zero(sum) && own == R(0), entry, V(not_a_number<R>()));
      return select(before == R(0) || after == R(0), if_repeated, entry);
    });
    const auto conjugate = [](int, int, V sum) { return conj(sum); };
    team::gemm<Team>(v, k, c.transposed(), n, n, n, conjugate);
    team::gemm<Team>(v, c, k, n, n, n, conjugate);
    pulled.flush(k);
  }
};

}  // namespace shoal::operations
