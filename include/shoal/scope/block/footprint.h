// The memory that a block needs for a matrix. The host plans with this too.
#pragma once

#include "shoal/core/chunk.h"

namespace shoal::block {

// Rows that one thread updates together. A triangle is padded to a multiple of this.
constexpr int kTileRows = 8;

constexpr int padded(int count) { return (count + kTileRows - 1) / kTileRows * kTileRows; }

// Threads that read successive rows meet no conflict if those are an odd number of chunks apart.
constexpr int row_bytes(int columns, int entry_bytes) {
  return ((columns * entry_bytes + kChunkBytes - 1) & -kChunkBytes) | kChunkBytes;
}

// Without padding to whole tiles, which would cost a multiprocessor two of its blocks at size 65.
constexpr int matrix_bytes(int rows, int columns, int entry_bytes) {
  return rows * row_bytes(columns, entry_bytes);
}

// A long row of a triangle's tiles and a short one lie end to end.
constexpr int triangle_bytes(int n, int entry_bytes) {
  return padded(padded(n) / 2) * row_bytes(padded(n) + kTileRows, entry_bytes);
}

// A panel's columns, or as many rows, of a matrix that is not in shared memory.
constexpr int panel_buffer_bytes(int length, int panel, int entry_bytes) {
  return padded(length) * panel * entry_bytes;
}

// A block column and two panel buffers: one in use and one on its way. A row block takes no more.
constexpr int block_column_bytes(int rows, int width, int panel, int entry_bytes) {
  return matrix_bytes(padded(rows), width, entry_bytes) +
         2 * panel_buffer_bytes(rows, panel, entry_bytes);
}

}  // namespace shoal::block
