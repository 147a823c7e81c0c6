// gemm for small matrices, which are read and written where they are.
//
// Such a product takes no longer than its memory traffic, which a copy in working memory would add
// to. Complex entries stay interleaved, so a row of them is a real one of twice the length.
#pragma once

#include <algorithm>

#include "linalg/cpu/blocked/tile.h"
#include "shoal/core/simd_transpose.h"

namespace shoal::cpu::SHOAL_ISA::blocked {

inline constexpr int kMostTerms = 32;

// c = a b, where a is m x n and b is n x k. It rounds as team::gemm does. `Size` is `int` or
// `Fixed`, and `kRows` rows of c are in registers at a time.
template <class T, class Size, int kRows>
struct Gemm {
  using S = ScalarOf<T>;

  Entries<T> a;
  const S* b;
  S* c;
  Size m;
  Size n;
  Size k;
  bool is_b_transposed;

  // Takes the widest vector that fits in a row. The last overlaps the one before.
  template <int W = kFullWidth<T>>
  void run() const {
    if constexpr (W > 2) {
      if (length() < W) return run<W / 2>();
    }
    int j = 0;
    for (; j + W < length(); j += 2 * W) multiply<W, 2>(j, min(W, length() - W - j));
    if (j < length()) multiply<W, 1>(length() - W, 0);
  }

 private:
  // A vector from each row of b. Its lanes are whole entries, but for complex128.
  using Word = std::conditional_t<sizeof(T) == 4, float, double>;
  template <int W>
  using Panel = Pack<Word, W * sizeof(S) / sizeof(Word)>[kMostTerms];

  int length() const { return kIsComplex<T> ? 2 * k : k; }

  // For the columns in the vector at `first`, and in a second that is `gap` further on.
  template <int W, int kVectors>
  void multiply(int first, Int64 gap) const {
    Panel<W> panels[kVectors];
    if (is_b_transposed) {
      for (int v = 0; v < kVectors; ++v) transpose<W>(first + v * gap, panels[v]);
    }
    const S* right = is_b_transposed ? reinterpret_cast<const S*>(panels) : b + first;
    const Int64 down = is_b_transposed ? W : length();
    const Int64 across = is_b_transposed ? Int64{kMostTerms} * W : gap;

    for (int i = 0; i < m; i += kRows) {
      Pack<S, W> sums[kRows][kVectors] = {};
      // Past the end, the last row is repeated.
      const auto for_each_sum = [&](auto visit) {
#pragma GCC unroll 8
        for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 2
          for (int v = 0; v < kVectors; ++v) visit(sums[r][v], min(i + r, m - 1), v);
        }
      };
      for (int j = 0; j < n; ++j) {
        for_each_sum([&](Pack<S, W>& sum, int row, int v) {
          const auto x = Pack<S, W>::load(right + j * down + v * across);
          sum = add_multiple(sum, a.from(row, j).data, x);
        });
      }
      for_each_sum([&](Pack<S, W> sum, Int64 row, int v) {
        const Int64 place = row * length() + first + v * gap;
        sum.store(c + place);
        if (place * sizeof(S) % kCacheLineBytes < sizeof(sum)) prefetch(place);
      });
    }
  }

  template <int W>
  static Pack<S, W> add_multiple(Pack<S, W> sum, const S* factor, Pack<S, W> x) {
    sum = fma(Pack<S, W>(factor[0]), x, sum);
    if constexpr (kIsComplex<T>) sum = fma(Pack<S, W>(factor[1]), times_i(x), sum);
    return sum;
  }

  template <int W>
  void transpose(Int64 first, Panel<W>& panel) const {
    const auto* rows = reinterpret_cast<const Word*>(b + first * n);
    if constexpr (sizeof(T) == sizeof(Word)) {
      gather(rows, n, n, panel);
    } else {
      for (Int64 j = 0; j < n; ++j) panel[j] = load_segments<S, W>(rows + 2 * j, Int64{2} * n);
    }
  }

  // Asks for a later item line by line, so that it arrives while this one is worked on.
  void prefetch(Int64 place) const {
    const Int64 ahead = std::max<Int64>(m * length(), kPrefetchBytes / sizeof(S));
    for (const S* array : {a.data, b, static_cast<const S*>(c)})
      __builtin_prefetch(array + place + ahead, /*for writing*/ 0, /*locality*/ 2);
  }
};

// A row of c has two real numbers or more. `b` is as it is stored.
template <class T, int N = 2>
void gemm(Entries<T> a, const T* b, T* c, int m, int n, int k, bool is_b_transposed) {
  const auto* right = reinterpret_cast<const ScalarOf<T>*>(b);
  auto* product = reinterpret_cast<ScalarOf<T>*>(c);
  // In a tiny product, loops would take longer than the arithmetic.
  if constexpr (!kIsComplex<T> && N < 8) {
    if (m != N || n != N || k != N) return gemm<T, N + 1>(a, b, c, m, n, k, is_b_transposed);
    Gemm<T, Fixed<N>, N>{a, right, product, {}, {}, {}, is_b_transposed}.run();
  } else {
    Gemm<T, int, kTileRows>{a, right, product, m, n, k, is_b_transposed}.run();
  }
}

}  // namespace shoal::cpu::SHOAL_ISA::blocked
