// The linear algebra on the CPU.
#pragma once

#include "common/result.h"
#include "linalg/problem.h"
#include "runtime/cpu/pool.h"
#include "shoal/launch/arguments.h"

namespace shoal::linalg {

// Returns when the results are written.
Status run_on_cpu(const cpu::Pool& pool, const Problem& problem,
                  const launch::Arguments& arguments);

}  // namespace shoal::linalg
