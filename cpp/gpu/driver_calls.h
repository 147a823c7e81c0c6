// What CUDA's driver and HIP's runtime have in common: functions that differ only in name, with
// the same constants.
#pragma once

#include "gpu/vendor.h"

namespace shoal::gpu {

// Each returns the vendor's error code.
struct DriverCalls {
  int (*pointer_attribute)(void* value, int attribute, const void* pointer);
  int (*launch_kernel)(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                       unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                       void* stream, void** parameters, void** extra);

  int find_owner(int& ordinal, const void* pointer) const {
    constexpr int kInvalidValue = 1;
    constexpr int kMemoryType = 2;
    constexpr int kDeviceOrdinal = 9;
    constexpr int kHostMemory = 1;
    int memory = 0;
    if (const int code = pointer_attribute(&memory, kMemoryType, pointer); code != 0) return code;
    // Both answer for pinned host memory. HIP also has a type, 0, for memory that it does not know.
    if (memory <= kHostMemory) return kInvalidValue;
    return pointer_attribute(&ordinal, kDeviceOrdinal, pointer);
  }

  int launch(const LoadedKernel& kernel, Grid grid, void* stream,
             std::span<void*> parameters) const {
    return launch_kernel(kernel.function, static_cast<unsigned>(grid.blocks), grid.blocks_y,
                         grid.blocks_z, static_cast<unsigned>(grid.threads), grid.threads_y,
                         grid.threads_z, kernel.shared_bytes, stream, parameters.data(), nullptr);
  }
};

}  // namespace shoal::gpu
