// Which GPU kernel solves a problem, and on what grid.
#pragma once

#include "linalg/tuning.h"
#include "runtime/gpu/runtime.h"

namespace shoal::linalg {

// The waves that one multiprocessor needs to hide latency.
constexpr int kWavesToFill = 16;

struct GpuPlan {
  gpu::KernelSource source;
  gpu::Grid grid;
  Int64 slices = 1;  // see launch::Arguments
};

// The workspace that a call needs on a device whose blocks can have `shared_bytes`: none if the
// matrix fits there, and otherwise no more for a large batch than for one that fills a device.
Int64 workspace_bytes(const Problem& problem, int shared_bytes);

// For kernels whose blocks loop over the batch, `residents` or more to a multiprocessor. Fails if
// the problem has too little workspace.
Result<Int64> count_most_blocks(const Problem& problem, const gpu::Device& device,
                                int residents = 1);

// Few matrices with many right-hand sides: into how many slices, up to `most`, their columns are
// cut. Each slice of the batch takes so many `waves`.
Int64 count_slices(const gpu::Device& device, Int64 waves, Int64 most);

Tuning choose_tuning(const Problem& problem, const gpu::Device& device);

// Fails for want of shared memory or of workspace.
Result<GpuPlan> plan_for_gpu(const Problem& problem, const gpu::Device& device, Tuning tuning);

}  // namespace shoal::linalg
