// trsm and getrs, with a right-hand side in each lane.
#pragma once

#include "linalg/cpu/blocked/tile.h"
#include "shoal/blas/trsm/trsm.h"

namespace shoal::cpu::SHOAL_ISA::blocked {

// Overwrites x with L^-1 x, for the lower triangle L of an n x n matrix.
template <class T>
[[gnu::flatten, gnu::noinline]] void substitute_forward(Entries<T> lower, Diagonal diagonal,
                                                        Rows<T> x, int n, int columns) {
  for_each_block_column<T>(columns, [&]<int kVectors>(int j) {
    for (int i = 0; i < n; i += kTileRows) {
      Tile<T, kVectors> tile(x.from(i, j), n - i);
      tile.subtract_product_of(lower.from(i, 0), x.from(0, j), i);
      tile.substitute(lower.from(i, i), diagonal);
      tile.store();
    }
  });
}

// The right-hand sides of a solve, as the columns of x.
template <class T>
struct RhsBlock {
  Rows<T> x;
  int n;
  int columns;

  void exchange(int i, int other) const { exchange_rows(x, i, other, columns); }
  void conjugate() const {
    transform(x, n, columns, [](Vector<T> value) { return conj(value); });
  }
  void substitute(Entries<T> a, Trsm trsm) const {
    if (trsm.is_forward()) {
      substitute_forward(a, trsm.diagonal, x, n, columns);
    } else {
      substitute_forward(a.reversed(n), trsm.diagonal, x.reversed(n), n, columns);
    }
  }
};

// Overwrites a RhsBlock or a Column with op(A)^-1 times it, given the factors of A and their
// `trsms`. `pivots` is null if the factorization has none.
template <class T, class Rhs>
void solve_with_factors(Entries<T> factors, const int* pivots, const Trsms& trsms, Rhs rhs) {
  const bool permutes_last = is_transposed(trsms.trsm[0].transpose);
  if (pivots != nullptr && !permutes_last) {
    for (int k = 0; k < rhs.n; ++k) rhs.exchange(k, pivots[k]);
  }
  for (int i = 0; i < trsms.count; ++i) {
    const Trsm trsm = trsms.trsm[i];
    // conj(T) x = b is T conj(x) = conj(b).
    const bool conjugates = kIsComplex<T> && is_conjugated(trsm.transpose);
    if (conjugates) rhs.conjugate();
    rhs.substitute(is_transposed(trsm.transpose) ? factors.transposed() : factors, trsm);
    if (conjugates) rhs.conjugate();
  }
  if (pivots != nullptr && permutes_last) {
    for (int k = rhs.n - 1; k >= 0; --k) rhs.exchange(k, pivots[k]);
  }
}

}  // namespace shoal::cpu::SHOAL_ISA::blocked
