// Reads a custom call's buffers and attributes as a linear-algebra problem.
#pragma once

#include <array>

#include "common/result.h"
#include "linalg/problem.h"
#include "runtime/staging.h"
#include "shoal/launch/arguments.h"
#include "xla/ffi/api/ffi.h"

namespace shoal::ffi {

struct LinalgCall {
  linalg::Problem problem;
  // The operands and the results, as in launch::Arguments. An absent one is empty.
  std::array<Buffer, launch::kMostOperands + launch::kMostResults> buffers{};
  void* workspace = nullptr;
  bool is_isolated = false;  // see gpu::Queue

  launch::Arguments arguments() const;
};

// Checks every type and shape, since a stored program may have come from anywhere.
Result<LinalgCall> decode(linalg::Operation operation, xla::ffi::RemainingArgs operands,
                          xla::ffi::RemainingRets results, xla::ffi::Dictionary attributes);

}  // namespace shoal::ffi
