// AMD's side of the vendor interface.
#pragma once

#include "common/shared_library.h"
#include "runtime/gpu/vendor.h"

namespace shoal::gpu::hip {

Result<const Compiler*> compiler(const std::string& architecture);
Result<const Driver*> driver();

// One of ROCm's libraries, such as "libhiprtc", from ROCm 6 or later.
Result<SharedLibrary> find_library(const std::string& stem);

}  // namespace shoal::gpu::hip
