// Forward and back substitution, with a right-hand side in each lane.
#pragma once

#include "blocked/tile.h"
#include "shoal/core/sweeps.h"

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

template <class T>
void substitute(Entries<T> a, Sweep sweep, Rows<T> x, int n, int columns) {
  // conj(T) x = b is T conj(x) = conj(b).
  const auto conjugate = [&] {
    if (kIsComplex<T> && is_conjugated(sweep.transpose)) {
      transform(x, n, columns, [](Vector<T> value) { return conj(value); });
    }
  };
  if (is_transposed(sweep.transpose)) a = a.transposed();
  conjugate();
  if (sweep.is_forward()) {
    substitute_forward(a, sweep.diagonal, x, n, columns);
  } else {
    substitute_forward(a.reversed(n), sweep.diagonal, x.reversed(n), n, columns);
  }
  conjugate();
}

// Overwrites x with op(A)^-1 x, given the factors of A and their `sweeps`. `pivots` is null if the
// factorization has none.
template <class T>
void solve_with_factors(Entries<T> factors, const int* pivots, const Sweeps& sweeps, Rows<T> x,
                        int n, int columns) {
  const bool permutes_last = is_transposed(sweeps.sweep[0].transpose);
  if (pivots != nullptr && !permutes_last) {
    for (int k = 0; k < n; ++k) exchange_rows(x, k, pivots[k], columns);
  }
  for (int i = 0; i < sweeps.count; ++i) substitute(factors, sweeps.sweep[i], x, n, columns);
  if (pivots != nullptr && permutes_last) {
    for (int k = n - 1; k >= 0; --k) exchange_rows(x, k, pivots[k], columns);
  }
}

}  // namespace shoal::cpu::SHOAL_ISA::blocked
