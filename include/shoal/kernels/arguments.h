// What the host passes to a linear-algebra kernel, on every kind of device.
#pragma once

#include "shoal/core/config.h"

namespace shoal::kernels {

// Arrays are dense and row-major, with the batch outermost. Those that an operation lacks are null.
struct Arguments {
  const void* a;
  const int* pivots;
  const void* b;

  void* result;
  int* result_pivots;
  void* result_log;
  int* status;  // optional

  Int64 batch;
  Int64 columns;  // of b
  Int64 slices;   // the columns of one b are shared out among this many workers

  void* workspace;  // for matrices that do not fit on chip
};

}  // namespace shoal::kernels
