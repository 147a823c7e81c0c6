// Plans for the matrices that take a whole block each: those that are large or not square.
#pragma once

#include "linalg/gpu/plan.h"

namespace shoal::linalg {

// What a block keeps in the workspace, or 0 if the matrix fits in `shared_bytes`.
int block_workspace_bytes(const Problem& problem, int shared_bytes);

Tuning choose_block_tuning(const Problem& problem, const gpu::Device& device);

// Fails if the problem has too little workspace.
Result<GpuPlan> plan_for_blocks(const Problem& problem, const gpu::Device& device, Tuning tuning);

}  // namespace shoal::linalg
