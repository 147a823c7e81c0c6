// The linear algebra on a GPU.
#pragma once

#include "linalg/problem.h"
#include "runtime/gpu/runtime.h"
#include "shoal/launch/arguments.h"

namespace shoal::linalg {

// Compiles and loads the kernel, so that `run_on_gpu` has only to launch it.
Status prepare_on_gpu(gpu::Runtime& runtime, int ordinal, const Problem& problem);

// The arrays must be as gpu::enqueue leaves them.
Status run_on_gpu(gpu::Runtime& runtime, int ordinal, void* stream, const Problem& problem,
                  launch::Arguments arguments);

}  // namespace shoal::linalg
