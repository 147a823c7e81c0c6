// Forward and back substitution, with a right-hand side in each lane.
#pragma once

#include "linalg/cpu/blocked/tile.h"
#include "shoal/blas/trsm/trsm.h"

namespace shoal::cpu::SHOAL_ISA::blocked {

// Overwrites x with L^-1 x, for the lower triangle L of an n x n matrix.
template <class T>
[[gnu::flatten, gnu::noinline]] void substitute_forward(Entries<T> lower, Diagonal diagonal,
                                                        Rows<T> x, int n, int columns) {
  for_each_strip<T>(columns, [&]<int kVectors>(int j) {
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
struct Strip {
  Rows<T> x;
  int n;
  int columns;

  void exchange(int i, int other) const { exchange_rows(x, i, other, columns); }
  void conjugate() const {
    transform(x, n, columns, [](Vector<T> value) { return conj(value); });
  }
  void substitute(Entries<T> a, Sweep sweep) const {
    if (sweep.is_forward()) {
      substitute_forward(a, sweep.diagonal, x, n, columns);
    } else {
      substitute_forward(a.reversed(n), sweep.diagonal, x.reversed(n), n, columns);
    }
  }
};

// Overwrites a Strip or a Column with op(A)^-1 times it, given the factors of A and their `sweeps`.
// `pivots` is null if the factorization has none.
template <class T, class Sides>
void solve_with_factors(Entries<T> factors, const int* pivots, const Sweeps& sweeps, Sides sides) {
  const bool permutes_last = is_transposed(sweeps.sweep[0].transpose);
  if (pivots != nullptr && !permutes_last) {
    for (int k = 0; k < sides.n; ++k) sides.exchange(k, pivots[k]);
  }
  for (int i = 0; i < sweeps.count; ++i) {
    const Sweep sweep = sweeps.sweep[i];
    // conj(T) x = b is T conj(x) = conj(b).
    const bool conjugates = kIsComplex<T> && is_conjugated(sweep.transpose);
    if (conjugates) sides.conjugate();
    sides.substitute(is_transposed(sweep.transpose) ? factors.transposed() : factors, sweep);
    if (conjugates) sides.conjugate();
  }
  if (pivots != nullptr && permutes_last) {
    for (int k = sides.n - 1; k >= 0; --k) sides.exchange(k, pivots[k]);
  }
}

}  // namespace shoal::cpu::SHOAL_ISA::blocked
