// Moves a matrix between its array and the block's copy.
#pragma once

#include "shoal/core/hermitian.h"
#include "shoal/scope/block/matrix.h"

namespace shoal::block {

// Shares out the chunks of an M x N array whose rows are `kStride` apart, and calls
// `visit(row, first_column)` for each.
template <int kThreads, class T, int M, int N, int kStride = N, int kUnrolling = 1, class Visit>
SHOAL_INLINE void for_each_chunk(Visit visit) {
  constexpr unsigned kLength = kChunkLength<T, N | kStride>;
  constexpr unsigned kPerRow = N / kLength;
  const auto visit_chunk = [&](unsigned chunk) {
    visit(static_cast<int>(chunk / kPerRow), static_cast<int>(chunk % kPerRow * kLength));
  };
  if constexpr (kThreads % kPerRow == 0) {
    // A thread keeps to one column, so its addresses are constants apart.
    const auto own = static_cast<unsigned>(thread());
    SHOAL_UNROLL_BY(kUnrolling)
    for (unsigned i = 0; i < unsigned{M}; i += kThreads / kPerRow) {
      if (M * kPerRow % kThreads == 0 || i + own / kPerRow < unsigned{M})
        visit(static_cast<int>(i + own / kPerRow), static_cast<int>(own % kPerRow * kLength));
    }
  } else if constexpr (kUnrolling > 1 && kLength < kTileColumns<T>) {
    // Short chunks are many, and a lone wave would wait for each in turn.
    constexpr unsigned kWhole = M * kPerRow / kThreads * kThreads;
    SHOAL_UNROLL_BY(kUnrolling)
    for (unsigned first = 0; first < kWhole; first += kThreads) visit_chunk(first + thread());
    if (kWhole + thread() < M * kPerRow) visit_chunk(kWhole + thread());
  } else {
    for_each_index<kThreads>(M * kPerRow, visit_chunk);
  }
}

template <int kThreads, class T, int M, int N>
SHOAL_INLINE void reset_order(Pivoted<T, M, N> a) {
  for_each_index<kThreads>(padded(M), [&](int i) { a.order[i] = i < M ? i : 0; });
}

// Also calls `meanwhile()`, and then waits for the whole block. `kIsAsync` is for a copy from
// global to shared memory.
template <int kThreads, bool kIsAsync, class T, int M, int N>
SHOAL_INLINE void load_matrix(const T* array, Pivoted<T, M, N> a, auto meanwhile) {
  using Access = Chunk<T, kChunkLength<T, N>>;
  reset_order<kThreads>(a);
  for_each_chunk<kThreads, T, M, N, N, 8>([&](int i, int j) {
    if constexpr (kIsAsync) {
      start_chunk<N>(a.unmoved(i, j), array + i * N + j);
    } else {
      *reinterpret_cast<Access*>(a.unmoved(i, j)) =
          *reinterpret_cast<const Access*>(array + i * N + j);
    }
  });
  meanwhile();
  if constexpr (kIsAsync) wave::finish_copies();
  sync();
}

// A sub-block of an N x N array, with zeros for what is outside.
template <int N, class T, int kRows, int kColumns>
SHOAL_INLINE void load_subblock(const T* array, int i, int j, T (&subblock)[kRows][kColumns]) {
  constexpr int kLength = kChunkLength<T, N | kColumns>;
  SHOAL_UNROLL
  for (int r = 0; r < kRows; ++r) {
    SHOAL_UNROLL
    for (int c = 0; c < kColumns; c += kLength) {
      T chunk[kLength] = {};
      if (N == padded(N) || (i + r < N && j + c < N))
        load_vector<N>(array + (i + r) * N + j + c, chunk);
      SHOAL_UNROLL
      for (int v = 0; v < kLength; ++v) subblock[r][c + v] = chunk[v];
    }
  }
}

// Copies the transpose of the Hermitian matrix that an array stands for, and waits for the block.
template <int kThreads, Uplo kUplo, class T, class Matrix>
SHOAL_INLINE void load_hermitian(const T* array, Matrix a) {
  constexpr int N = Matrix::kColumns;
  constexpr int kWidth = kTileColumns<T>;
  for_each_upper_tile<kThreads>(a, a.first_row(), [&](int i, int j) {
    if constexpr (kUplo != Uplo::kUpper && kIsSame<Matrix, Folded<T, N>>) {
      // In mirrored order, adjacent threads read along the rows of the lower triangle.
      constexpr int kLast = padded(N) - kTileRows;
      const int mirrored_row = kLast - (j & -kTileRows);
      j = kLast - i + (j & (kTileRows - 1));
      i = mirrored_row;
    }
    T below[kWidth][kTileRows] = {};
    T above[kTileRows][kWidth] = {};
    if (kUplo != Uplo::kUpper) load_subblock<N>(array, j, i, below);
    if (kUplo != Uplo::kLower) load_subblock<N>(array, i, j, above);
    SHOAL_UNROLL
    for (int r = 0; r < kTileRows; ++r) {
      SHOAL_UNROLL
      for (int c = 0; c < kWidth; ++c)
        above[r][c] = hermitian_entry(kUplo, below[c][r], above[r][c]);
      store_vector<kWidth>(a.at(i, j, r), above[r]);
    }
  });
  sync();
}

// `load_hermitian` waits for each tile in turn, which is quicker if all are on their way.
template <int kThreads, Uplo kUplo, int N, class T>
SHOAL_INLINE void prefetch_hermitian(const T* array) {
  constexpr int kLine = 128 / sizeof(T);
  for_each_index<kThreads>(N * N / kLine, [&](unsigned line) {
    const unsigned first = line * kLine;
    const bool reaches_next_row = first % N + kLine > N;
    const bool is_outside =
        kUplo == Uplo::kLower ? first % N > first / N : first % N + kLine <= first / N;
    if (kUplo == Uplo::kMeanOfBoth || reaches_next_row || !is_outside)
      wave::prefetch(array + first);
  });
}

// From global memory, a thread reads several rows at once, so that it waits only once for them.
template <int kThreads, bool kIsOnChip, class T, int M, int N>
SHOAL_INLINE void store_matrix(Pivoted<T, M, N> a, T* array) {
  constexpr int kRows = kIsOnChip ? 1 : kTileRows;
  for_each_chunk<kThreads, T, (M + kRows - 1) / kRows, N, N, kIsOnChip ? 4 : 1>(
      [&](int tile, int j) {
        const int i = tile * kRows;
        T subblock[kRows][kChunkLength<T, N>];
        SHOAL_UNROLL
        for (int r = 0; r < kRows; ++r) load_vector<N>(a.at(i, j, r), subblock[r]);
        SHOAL_UNROLL
        for (int r = 0; r < kRows; ++r) {
          if (M % kRows == 0 || i + r < M) store_vector<N>(array + (i + r) * N + j, subblock[r]);
        }
      });
}

// The sub-block of L or L^H at (i, j), from L^T. What is not in the triangle is left as anything.
template <Triangle kTriangle, class T, int N, int kLength>
SHOAL_INLINE void read_factor(Folded<T, N> a, int i, int j, T (&subblock)[kTileRows][kLength]) {
  if (kTriangle == Triangle::kUpper && j >= i) {
    SHOAL_UNROLL
    for (int r = 0; r < kTileRows; ++r) {
      load_vector<kLength>(a.at(i, j, r), subblock[r]);
      SHOAL_UNROLL
      for (int c = 0; c < kLength; ++c)
        subblock[r][c] = select(i + r == j + c, subblock[r][c], conj(subblock[r][c]));
    }
  }
  if (kTriangle == Triangle::kLower && j < i + kTileRows) {
    SHOAL_UNROLL
    for (int c = 0; c < kLength; ++c) {
      T column[kTileRows];
      load_vector<kTileRows>(a.at(j, i, c), column);
      SHOAL_UNROLL
      for (int r = 0; r < kTileRows; ++r) subblock[r][c] = column[r];
    }
  }
}

// Writes L or L^H: NaN in its triangle if the factorization failed, and zero in the other.
template <int kThreads, Triangle kTriangle, class T, int N>
SHOAL_INLINE void store_factor(Folded<T, N> a, bool has_failed, T* array) {
  constexpr int kLength = kChunkLength<T, N>;
  for_each_chunk<kThreads, T, padded(N) / kTileRows, N>([&](int tile, int j) {
    const int i = tile * kTileRows;
    T subblock[kTileRows][kLength] = {};
    read_factor<kTriangle>(a, i, j, subblock);
    SHOAL_UNROLL
    for (int r = 0; r < kTileRows; ++r) {
      SHOAL_UNROLL
      for (int c = 0; c < kLength; ++c) {
        const bool is_outside = kTriangle == Triangle::kLower ? j - i > r - c : j - i < r - c;
        subblock[r][c] =
            select(is_outside, T(0), select(has_failed, not_a_number<T>(), subblock[r][c]));
      }
      if (N == padded(N) || i + r < N) store_vector<N>(array + (i + r) * N + j, subblock[r]);
    }
  });
}

}  // namespace shoal::block
