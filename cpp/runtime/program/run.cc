#include "runtime/program/run.h"

#include <algorithm>
#include <chrono>

#include "common/arithmetic.h"
#include "runtime/cpu/launch.h"
#include "runtime/gpu/queue.h"

namespace shoal::op {
namespace {

using Clock = std::chrono::steady_clock;

// A shorter call is over before another thread has woken.
constexpr double kLeastSharedSeconds = 30e-6;

Result<gpu::LoadedKernel*> load(gpu::Runtime& runtime, int ordinal, const Program& program) {
  // Never destroyed, like the programs.
  static auto* const kernels = new Memo<std::pair<const Program*, int>, gpu::LoadedKernel>;
  return kernels->get({&program, ordinal}, [&]() -> Result<gpu::LoadedKernel> {
    const auto device = runtime.device(ordinal);
    if (!device) return device.error();
    const auto& code = std::get<GpuCode>(program.code);
    const auto binary = code.binaries.find((*device)->architecture);
    if (binary == code.binaries.end()) {
      return error("the kernel was not compiled for ", (*device)->architecture);
    }
    return (*runtime.vendor().driver())
        ->load(ordinal, binary->second, code.entry, code.shared_bytes);
  });
}

}  // namespace

Status run_on_cpu(const cpu::Pool& pool, const Program& program, Parameters& parameters) {
  const auto& code = std::get<CpuCode>(program.code);
  const Int64 count = parameters.count();
  cpu::Work work{count, code.item_cost, program.workspace_bytes, code.item_grain};
  if (code.parts > 0) {
    work.item_cost *= divide_up(count, code.parts);
    work.items = code.parts;
  }
  const bool is_short = *code.item_seconds * static_cast<double>(count) < kLeastSharedSeconds;
  std::atomic<Clock::rep> ticks = 0;
  const auto run = [&](cpu::Subproblem part, void* workspace) -> Status {
    // A call that the hint keeps whole is too small to spare the time for a clock.
    const bool is_timed = is_short || part.items.end - part.items.begin < work.items;
    const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point();
    const char* failure = code.run(parameters.at(0), part.items.begin, part.items.end, workspace);
    if (is_timed) ticks += (Clock::now() - start).count();
    if (failure == nullptr) return {};
    return error("the kernel threw: ", failure);
  };
  const cpu::Pool alone;
  Status status = cpu::launch_on(is_short ? alone : pool, work, std::cref(run));
  if (ticks > 0) {
    const std::chrono::duration<double> spent = Clock::duration(ticks);
    *code.item_seconds = spent.count() / static_cast<double>(count);
  }
  return status;
}

Status prepare_on_gpu(gpu::Runtime& runtime, int ordinal, const Program& program) {
  const auto kernel = load(runtime, ordinal, program);
  if (!kernel) return kernel.error();
  if (program.updated.empty()) return {};
  return gpu::prepare_copies(runtime, ordinal);
}

Status run_on_gpu(gpu::Runtime& runtime, int ordinal, void* stream, const Program& program,
                  Parameters& parameters) {
  if (parameters.count() == 0) return {};
  const auto kernel = load(runtime, ordinal, program);
  if (!kernel) return kernel.error();
  const auto& code = std::get<GpuCode>(program.code);
  gpu::Grid grid = code.grid;
  if (code.items_per_grid > 0) grid.blocks *= divide_up(parameters.count(), code.items_per_grid);
  if (program.workspace_bytes > 0) {
    const Int64 given = parameters.count() * program.item_bytes.back();
    grid.blocks = std::min(grid.blocks, given / program.workspace_bytes);
  }

  std::vector<void*> addresses(code.parameter_offsets.size());
  std::ranges::transform(code.parameter_offsets, addresses.begin(),
                         [&](std::size_t offset) { return parameters.at(offset); });
  const Status launched = runtime.launch(**kernel, grid, stream, addresses);
  if (launched) return {};
  return error(launched.error().message, ". The grid was (", grid.blocks, ", ", grid.blocks_y, ", ",
               grid.blocks_z, ") and the block (", grid.threads, ", ", grid.threads_y, ", ",
               grid.threads_z, "), with ", code.shared_bytes, " bytes of dynamic shared memory");
}

}  // namespace shoal::op
