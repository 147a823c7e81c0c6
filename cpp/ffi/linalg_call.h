// Reads a custom call's buffers and attributes as a linear-algebra problem.
#pragma once

#include "common/result.h"
#include "linalg/problem.h"
#include "shoal/kernels/arguments.h"
#include "xla/ffi/api/ffi.h"

namespace shoal::ffi {

struct LinalgCall {
  linalg::Problem problem;
  kernels::Arguments arguments;
};

// Checks every type and shape, since a stored program may have come from anywhere.
Result<LinalgCall> decode(linalg::Operation operation, xla::ffi::RemainingArgs operands,
                          xla::ffi::RemainingRets results, xla::ffi::Dictionary attributes);

}  // namespace shoal::ffi
