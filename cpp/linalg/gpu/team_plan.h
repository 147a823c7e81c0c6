// Plans for the operations that are written for a team of lanes, such as QR.
#pragma once

#include "linalg/gpu/plan.h"

namespace shoal::linalg {

team::Footprint footprint(const Problem& problem);

// What a block keeps in the workspace, or 0 if the matrix fits in `shared_bytes`.
int team_workspace_bytes(const Problem& problem, int shared_bytes);

Tuning choose_team_tuning(const Problem& problem, const gpu::Device& device);

Result<GpuPlan> plan_for_teams(const Problem& problem, const gpu::Device& device, Tuning tuning);

}  // namespace shoal::linalg
