// Runs a program over a batch.
#pragma once

#include "runtime/cpu/pool.h"
#include "runtime/program/parameters.h"

namespace shoal::op {

Status run_on_cpu(const cpu::Pool& pool, const Program& program, Parameters& parameters);

// Loads the program, which may wait for the device.
Status prepare_on_gpu(gpu::Runtime& runtime, int ordinal, const Program& program);

Status run_on_gpu(gpu::Runtime& runtime, int ordinal, void* stream, const Program& program,
                  Parameters& parameters);

}  // namespace shoal::op
