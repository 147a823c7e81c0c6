// Enqueues one call's kernel on a stream, between the copies that its buffers need.
#pragma once

#include <functional>

#include "runtime/gpu/runtime.h"
#include "runtime/staging.h"

namespace shoal::gpu {

struct Queue {
  Runtime& runtime;
  int ordinal;
  void* stream;
  // The host's memory for the work that this call enqueues, or null if there is too little.
  std::function<void*(Int64 bytes)> allocate;
  // Whether the program keeps the compiler from passing parts of larger arrays to this call.
  bool is_isolated;
};

// Loads what `enqueue` launches for a call that is not isolated, which may wait for the device.
Status prepare_copies(Runtime& runtime, int ordinal);

// Calls `launch` once `buffers` are aligned and apart, for which it may change where they point.
Status enqueue(const Queue& queue, std::span<Buffer> buffers,
               const std::function<Status()>& launch);

}  // namespace shoal::gpu
