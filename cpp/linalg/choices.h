// The fastest tuning of each kernel, as measured.
#pragma once

#include "linalg/gpu_plan.h"

namespace shoal::linalg {

// For one right-hand side and a batch that fills the device.
Tuning measured_tuning(const Problem& problem);

}  // namespace shoal::linalg
