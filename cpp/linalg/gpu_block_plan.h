// Plans for the matrices that take a whole block each: those that are large or not square.
#pragma once

#include "linalg/gpu_plan.h"

namespace shoal::linalg {

// The workspace that a call needs on a device whose blocks can have `shared_bytes`: none if the
// matrix fits there, and otherwise no more for a large batch than for one that fills a device.
Int64 workspace_bytes(const Problem& problem, int shared_bytes);

Tuning choose_block_tuning(const Problem& problem, const gpu::Device& device);

// Fails if the problem has too little workspace.
Result<GpuPlan> plan_for_blocks(const Problem& problem, const gpu::Device& device, Tuning tuning);

}  // namespace shoal::linalg
