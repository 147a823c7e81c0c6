// NVIDIA's side of the vendor interface.
#pragma once

#include <optional>

#include "runtime/gpu/vendor.h"

namespace shoal::gpu::cuda {

Result<const Compiler*> compiler(const std::string& architecture);
Result<const Driver*> driver();

// The newest major version of CUDA that the driver runs, if there is a driver.
std::optional<int> driver_major_version();

}  // namespace shoal::gpu::cuda
