// Which GPU kernel solves a problem, and on what grid.
#pragma once

#include "gpu/runtime.h"
#include "linalg/choices.h"

namespace shoal::linalg {

// The waves that one multiprocessor needs to hide latency.
constexpr int kWavesToFill = 16;

struct GpuPlan {
  gpu::KernelSource source;
  gpu::Grid grid;
  Int64 slices = 1;  // see kernels::Arguments
};

Tuning choose_tuning(const Problem& problem, const gpu::Device& device);

// Fails for want of shared memory or of workspace.
Result<GpuPlan> plan_for_gpu(const Problem& problem, const gpu::Device& device, Tuning tuning);

}  // namespace shoal::linalg
