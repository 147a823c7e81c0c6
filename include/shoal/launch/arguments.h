// What the host passes to a linear-algebra kernel, on every kind of device.
#pragma once

#include "shoal/core/config.h"

namespace shoal::launch {

constexpr int kMostOperands = 4;
constexpr int kMostResults = 4;

// Arrays are in the order of the operation's signature, in cpp/linalg/table.h. They are dense and
// row-major, with the batch outermost. One that the call lacks is null.
struct Arguments {
  const void* operands[kMostOperands];
  void* results[kMostResults];
  void* workspace;  // for matrices that do not fit on chip
  Int64 batch;
  Int64 columns;  // of b
  Int64 slices;   // the columns of one b are divided among this many workers
};

}  // namespace shoal::launch
