// What the host passes to a linear-algebra kernel, on every kind of device.
#pragma once

#include "shoal/core/config.h"

namespace shoal::launch {

// Arrays are dense and row-major, with the batch outermost. Those that an operation lacks are null.
struct Arguments {
  const void* a;
  const int* pivots;
  const void* b;

  void* result;
  int* result_pivots;
  void* result_real;  // a logarithm, eigenvalues or singular values
  int* status;        // optional

  Int64 batch;
  Int64 columns;  // of b
  Int64 slices;   // the columns of one b are shared out among this many workers

  void* workspace;  // for matrices that do not fit on chip

  const void* taus;     // the weights of Householder reflectors
  void* second_result;  // R, V^H or those weights
};

}  // namespace shoal::launch
