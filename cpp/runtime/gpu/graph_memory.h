// Device memory that lasts as long as a captured graph.
//
// The graph cannot allocate for itself: XLA nests it in another, where allocations are not allowed.
#pragma once

#include "runtime/gpu/vendor.h"

namespace shoal::gpu {

// Once the graph and every copy of it have gone, the memory serves a later call, or is freed by it.
Result<void*> allocate_for_graph(const Driver& driver, int ordinal, void* graph, long long bytes);

}  // namespace shoal::gpu
