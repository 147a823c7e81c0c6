// The product of two matrices, on one item.
#pragma once

#include "shoal/blas/gemm.h"

namespace shoal::operations {

// gemm. Either factor may be stored transposed, and is copied as it is.
struct Matmul {
  static SHOAL_INLINE constexpr team::Footprint footprint(Spec spec, bool /*is_complex*/) {
    return {size(spec.m, spec.n, spec.options.left) + size(spec.n, spec.k, spec.options.right) +
            size(spec.m, spec.k)};
  }

  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto a, auto b, auto c) {
    const Spec spec = context.spec;
    V* const second = context.matrices + size(spec.m, spec.n, spec.options.left);
    V* const third = second + size(spec.n, spec.k, spec.options.right);
    const team::Matrix<V> left{context.matrices, team::stride_for_gemm(static_cast<int>(a.columns)),
                               1};
    const team::Matrix<V> right{second, team::stride_for_gemm(static_cast<int>(b.columns)), 1};
    const team::Matrix<V> product{third, team::stride_for_gemm(spec.k), 1};
    a.fetch(left);
    b.fetch(right);
    b.await();
    team::gemm<Team>(spec.options.left == Transpose::kPlain ? left.transposed() : left,
                     spec.options.right == Transpose::kPlain ? right.transposed() : right, product,
                     spec.m, spec.n, spec.k, [](int, int, V sum) { return sum; });
    c.flush(product);
  }

  // On a CPU, with vectors along the rows.
  static SHOAL_INLINE void run(auto solver, auto a, auto b, auto c) { solver.gemm(a, b, c); }

 private:
  static SHOAL_INLINE constexpr int size(int rows, int columns,
                                         Transpose stored = Transpose::kNone) {
    const bool is_transposed = stored == Transpose::kPlain;
    return team::size_for_gemm(is_transposed ? columns : rows, is_transposed ? rows : columns);
  }
};

}  // namespace shoal::operations
