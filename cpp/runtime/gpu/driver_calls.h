// What CUDA's driver and HIP's runtime have in common: functions that differ only in name, with
// the same constants.
#pragma once

#include <functional>

#include "runtime/gpu/vendor.h"

namespace shoal::gpu {

// Each returns the vendor's error code.
struct DriverCalls {
  int (*pointer_attribute)(void* value, int attribute, const void* pointer);
  int (*launch_kernel)(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                       unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                       void* stream, void** parameters, void** extra);
  int (*capture_info)(void* stream, int* status, unsigned long long* id, void** graph,
                      const void*** dependencies, std::size_t* dependency_count);
  int (*exchange_capture_mode)(int* mode);
  int (*create_user_object)(void** object, void* data, void (*destroy)(void*), unsigned references,
                            unsigned flags);
  int (*retain_user_object)(void* graph, void* object, unsigned references, unsigned flags);
  int (*allocate)(void** memory, std::size_t bytes);
  int (*free)(void* memory);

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

// The part of a driver that needs no other calls.
class CommonDriver : public Driver {
 public:
  Result<void*> capturing_graph(void* stream) const final;
  Status on_graph_destroyed(int ordinal, void* graph, void (*notify)(void*),
                            void* data) const final;
  Result<void*> allocate(int ordinal, long long bytes) const final;
  Status free(int ordinal, void* memory) const final;

 protected:
  explicit CommonDriver(const DriverCalls& calls) : calls_(calls) {}

 private:
  virtual Status check(int code, const char* call) const = 0;
  virtual Status on_device(int ordinal, const std::function<Status()>& work) const = 0;

  Status despite_capture(int ordinal, const std::function<Status()>& work) const;

  DriverCalls calls_;
};

}  // namespace shoal::gpu
