// trsv, for a lone right-hand side, which would fill one lane of a tile. Here the lanes hold
// adjacent entries of it. Products are taken in a tile's order, so the two give the same bits.
#pragma once

#include "linalg/cpu/blocked/transfer.h"
#include "shoal/blas/trsm/trsm.h"
#include "shoal/core/divisor.h"

namespace shoal::cpu::SHOAL_ISA::blocked {

// The square, one vector wide, at the corner of a matrix whose rows or columns are contiguous.
template <class T>
struct Square {
  static constexpr int kW = kFullWidth<T>;

  Vector<T> columns[kW];

  explicit Square(Entries<T> a) {
    const bool is_by_rows = a.row > a.column;
    if (!kIsComplex<T> || a.imaginary == 1) {
      const auto* array = reinterpret_cast<const T*>(a.data);
      const Int64 stride = (is_by_rows ? a.row : a.column) / (kIsComplex<T> ? 2 : 1);
      if (is_by_rows) {
        gather(array, stride, kW, columns);
      } else {
        for (int j = 0; j < kW; ++j) columns[j] = read_vector(array + j * stride);
      }
    } else if constexpr (kIsComplex<T>) {
      using S = ScalarOf<T>;
      const Square<S> real({a.data, a.row, a.column, 0});
      const Square<S> imaginary({a.data + a.imaginary, a.row, a.column, 0});
      for (int j = 0; j < kW; ++j) columns[j] = {real.columns[j], imaginary.columns[j]};
    }
  }
};

// The right-hand side is the first row of x, and n is a vector or more.
template <class T>
struct Column {
  static constexpr int kW = kFullWidth<T>;

  Rows<T> x;
  int n;
  Lookahead<T> lookahead;

  void exchange(int i, int other) const {
    const Entry<T> displaced = x(0, i);
    x.store(0, i, x(0, other));
    x.store(0, other, displaced);
  }

  void conjugate() const {
    transform(x, 1, n, [](Vector<T> value) { return conj(value); });
  }

  void substitute(Entries<T> a, Trsm trsm) const {
    if (trsm.is_forward()) {
      substitute_in_row_blocks<true>(*this, a, trsm);
    } else {
      substitute_in_row_blocks<false>(*this, a, trsm);
    }
  }

 private:
  // The last row block overlaps the one before. Lanes that are finished take products from the
  // other triangle, and are not read again.
  template <bool kForward>
  [[gnu::flatten, gnu::noinline]] static void substitute_in_row_blocks(Column b, Entries<T> a,
                                                                       Trsm trsm) {
    const auto block_after = [n = b.n](int done) { return kForward ? done : n - kW - done; };
    const auto lane_of = [](int step) { return kForward ? step : kW - 1 - step; };
    for (int done = 0; done < b.n; done += kW) {
      const int overlap = max(done + kW - b.n, 0);
      const int i = block_after(done - overlap);
      Vector<T> sum = b.x.load(0, i);
      for (int before = 0; before < done; before += kW) {
        const int j = block_after(before);
        const Square<T> square(a.from(i, j));
#pragma GCC unroll 16
        for (int step = 0; step < kW; ++step) {
          const int lane = lane_of(step);
          sum = subtract_product(sum, square.columns[lane], spread(b.x(0, j + lane)));
        }
      }
      const Square<T> square(a.from(i, i));
#pragma GCC unroll 16
      for (int step = 0; step < kW; ++step) {
        if (step < overlap) continue;
        const int lane = lane_of(step);
        const int k = i + lane;
        b.fetch_row(k, trsm.triangle);
        Entry<T> entry = entry_in(sum, lane);
        if (trsm.diagonal == Diagonal::kStored) entry = Divisor<Entry<T>>(a(k, k)).divide(entry);
        b.x.store(0, k, entry);
        sum = subtract_product(sum, square.columns[lane], spread(entry));
      }
    }
  }

  // As much of it as squares can cover.
  void fetch_row(int k, Triangle triangle) const {
    if (triangle == Triangle::kLower) {
      lookahead.fetch(k, 0, min(k + kW, n));
    } else {
      lookahead.fetch(k, max(k - kW, 0), n);
    }
  }
};

}  // namespace shoal::cpu::SHOAL_ISA::blocked
