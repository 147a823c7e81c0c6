#include "linalg/gpu/run.h"

#include <array>
#include <tuple>

#include "linalg/gpu/plan.h"

namespace shoal::linalg {
namespace {

struct Launch {
  gpu::LoadedKernel kernel;
  gpu::Grid grid;
  Int64 slices;
};

Result<Launch> make_launch(gpu::Runtime& runtime, int ordinal, const Problem& problem) {
  const auto device = runtime.device(ordinal);
  if (!device) return device.error();
  const auto plan = plan_for_gpu(problem, **device, choose_tuning(problem, **device));
  if (!plan) return plan.error();
  const auto kernel = runtime.load(plan->source, ordinal);
  if (!kernel) return kernel.error();
  return Launch{.kernel = **kernel, .grid = plan->grid, .slices = plan->slices};
}

// Planning writes out a kernel's source, which would take longer than launching it.
Result<Launch*> find_launch(gpu::Runtime& runtime, int ordinal, const Problem& problem) {
  using Key = std::tuple<gpu::Runtime*, int, Problem>;
  // Never destroyed, like the runtimes.
  static auto* const launches = new Memo<Key, Launch>;
  return launches->get({&runtime, ordinal, problem},
                       [&] { return make_launch(runtime, ordinal, problem); });
}

}  // namespace

Status prepare_on_gpu(gpu::Runtime& runtime, int ordinal, const Problem& problem) {
  if (problem.batch == 0) return {};
  const Result<Launch*> launch = find_launch(runtime, ordinal, problem);
  if (!launch) return launch.error();
  return {};
}

Status run_on_gpu(gpu::Runtime& runtime, int ordinal, void* stream, const Problem& problem,
                  launch::Arguments arguments) {
  if (problem.batch == 0) return {};
  const Result<Launch*> launch = find_launch(runtime, ordinal, problem);
  if (!launch) return launch.error();
  arguments.slices = (*launch)->slices;
  std::array<void*, 1> parameters = {&arguments};
  return runtime.launch((*launch)->kernel, (*launch)->grid, stream, parameters);
}

}  // namespace shoal::linalg
