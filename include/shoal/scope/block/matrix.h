// Views of a matrix that a whole block shares, in shared or in global memory.
#pragma once

#include "shoal/scope/block/footprint.h"
#include "shoal/scope/group/group.h"

namespace shoal::block {

// In each view, `at(i, j, r)` is the address of entry (i + r, j). The constant r does not lead into
// another tile, unless i starts one.

// Rows `kRowStride` apart, such as those of an operand.
template <class Type, int kRowStride>
struct Dense {
  using T = Type;
  static constexpr int kStride = kRowStride;

  const T* data;
  int origin = 0;  // where `data` is, from the first entry of the first row

  SHOAL_INLINE const T* at(int i, int j, int r = 0) const {
    return data + ((i + r) * kStride + j - origin);
  }
};

// The next three are copies to work on. Their padding holds anything, and nothing passes from there
// into the matrix. `has_row(i, r)` says whether the tile at i has memory for its row r.

// Rows never move: pivoting changes only which one stands at each position. A block column has
// only `kWidth` of the columns.
template <class Type, int M, int N, int kWidth = N>
struct Pivoted {
  using T = Type;
  static constexpr int kRows = M;
  static constexpr int kColumns = N;
  static constexpr int kStride = row_bytes(kWidth, sizeof(T)) / sizeof(T);
  static constexpr int kBytes = matrix_bytes(M, kWidth, sizeof(T));

  T* data;
  int* order;  // in shared memory, up to a whole tile, with 0 for the rows that do not exist
  int first_column = 0;

  SHOAL_INLINE int end_column() const { return kWidth == N ? N : min(first_column + kWidth, N); }
  static SHOAL_INLINE bool has_row(int i, int r) {
    return M % kTileRows == 0 || r < M % kTileRows || i + kTileRows <= M;
  }
  SHOAL_INLINE T* unmoved(int i, int j) const { return data + i * kStride + (j - first_column); }
  SHOAL_INLINE T* at(int i, int j, int r = 0) const { return unmoved(order[i + r], j); }
};

// An upper triangle, in half the memory. Each row starts at the tile that holds its diagonal entry.
template <class Type, int N>
struct Folded {
  using T = Type;
  static constexpr int kRows = N;
  static constexpr int kColumns = N;
  static constexpr int kStride = row_bytes(padded(N) + kTileRows, sizeof(T)) / sizeof(T);
  static constexpr int kBytes = triangle_bytes(N, sizeof(T));

  T* data;

  static SHOAL_INLINE bool has_row(int /*i*/, int /*r*/) { return true; }
  SHOAL_INLINE int first_row() const { return 0; }
  SHOAL_INLINE int end_row() const { return padded(N); }
  SHOAL_INLINE int end_column() const { return N; }
  SHOAL_INLINE T* at(int i, int j, int r = 0) const {
    const int tile = (i & -kTileRows) + (r & -kTileRows);
    const int partner = padded(N) - kTileRows - tile;
    const int start = tile <= partner ? tile * (kStride - 1) : partner * kStride + kTileRows;
    return data + (start + (i & (kTileRows - 1)) * kStride + j) + r % kTileRows * kStride;
  }
};

// A row block of such a triangle: `kHeight` rows from `top`, each at its full length.
template <class Type, int N, int kHeight>
struct UpperRows {
  using T = Type;
  static constexpr int kColumns = N;
  static constexpr int kStride = row_bytes(padded(N), sizeof(T)) / sizeof(T);
  static constexpr int kBytes = matrix_bytes(kHeight, padded(N), sizeof(T));

  T* data;
  int top;

  static SHOAL_INLINE bool has_row(int /*i*/, int /*r*/) { return true; }
  SHOAL_INLINE int first_row() const { return top; }
  SHOAL_INLINE int end_row() const { return min(top + kHeight, padded(N)); }
  SHOAL_INLINE int end_column() const { return N; }
  SHOAL_INLINE T* at(int i, int j, int r = 0) const { return data + ((i + r - top) * kStride + j); }
};

template <class T>
constexpr int kTileColumns = kChunkBytes / sizeof(T);

// Begins to copy the longest chunk that divides `kSize` entries.
template <int kSize, class T>
SHOAL_INLINE void start_chunk(T* shared, const T* global) {
  using Access = Chunk<T, kChunkLength<T, kSize>>;
  wave::start_copy(reinterpret_cast<Access*>(shared), reinterpret_cast<const Access*>(global));
}

template <int kThreads>
SHOAL_INLINE bool is_first_wave() {
  return kThreads == wave::kWidth || thread() < wave::kWidth;
}

// Shares out [0, count) among the block's threads from `kFirstThread` on, which alone call this.
template <int kThreads, int kFirstThread = 0, class Visit>
SHOAL_INLINE void for_each_index(int count, Visit visit) {
  SHOAL_NO_UNROLL
  for (int i = thread() - kFirstThread; i < count; i += kThreads - kFirstThread) visit(i);
}

// A panel is a chain of dependent steps for one wave. Where there are waves to spare, that one
// looks ahead to the next panel while the others finish the update.
template <int kThreads>
constexpr bool kHasSpareWaves = kThreads >= 4 * wave::kWidth;

// Shares out the tiles that touch the upper triangle from (corner, corner) on, and calls
// `visit(i, j)` for each. A long row of tiles and a short one make a pair, and pairs are equally
// long.
template <int kThreads, int kFirstThread = 0, class T, int N, class Visit>
SHOAL_INLINE void for_each_upper_tile(Folded<T, N> /*a*/, int corner, Visit visit) {
  constexpr int kIndent = kTileRows / kTileColumns<T>;
  const int down = (padded(N) - corner) / kTileRows;
  const int pair_length = (down + 1) * kIndent;
  for_each_index<kThreads, kFirstThread>(down * pair_length / 2, [&](int tile) {
    const int pair = tile / pair_length;
    const int place = tile % pair_length;
    const int long_length = (down - pair) * kIndent;
    const int row = place < long_length ? pair : down - 1 - pair;
    const int column = row * kIndent + (place < long_length ? place : place - long_length);
    visit(corner + row * kTileRows, corner + column * kTileColumns<T>);
  });
}

// A row block is nearly a rectangle, so few threads draw a tile that is below the diagonal.
template <int kThreads, int kFirstThread = 0, class T, int N, int kHeight, class Visit>
SHOAL_INLINE void for_each_upper_tile(UpperRows<T, N, kHeight> a, int corner, Visit visit) {
  const int down = (a.end_row() - corner) / kTileRows;
  const int across = (padded(N) - corner) / kTileColumns<T>;
  for_each_index<kThreads, kFirstThread>(down * across, [&](int tile) {
    const int i = corner + tile / across * kTileRows;
    const int j = corner + tile % across * kTileColumns<T>;
    if (i <= j) visit(i, j);
  });
}

}  // namespace shoal::block
