// The room that a block needs for a matrix. The host plans with this too.
#pragma once

#include "shoal/core/config.h"

namespace shoal::block {

// Rows that one thread updates together. Both extents are padded to a multiple of this.
constexpr int kTileRows = 8;
constexpr int kChunkBytes = 16;

struct Footprint {
  int rows;
  int columns;
  int stride;
  int bytes;
};

constexpr Footprint footprint(int rows, int columns, int entry_bytes) {
  const int padded_rows = (rows + kTileRows - 1) / kTileRows * kTileRows;
  const int padded_columns = (columns + kTileRows - 1) / kTileRows * kTileRows;
  // Threads that read successive rows meet no conflict if those are an odd number of chunks apart.
  const int row_bytes = (padded_columns * entry_bytes) | kChunkBytes;
  return {padded_rows, padded_columns, row_bytes / entry_bytes, padded_rows * row_bytes};
}

}  // namespace shoal::block
