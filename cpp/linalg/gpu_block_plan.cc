#include "linalg/gpu_block_plan.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "linalg/gpu_source.h"
#include "shoal/block/footprint.h"

namespace shoal::linalg {
namespace {

// Up to this many right-hand sides take a wave each, which costs less than a thread each.
constexpr int kFewColumns = 4;

// Beside the matrix and the vectors, a block keeps its pivots and its candidates for them.
constexpr int kBookkeepingBytes = 7 * 1024;

constexpr int kMostThreads = 256;

int copy_bytes(const Problem& problem) {
  const int entry = info(problem.type).bytes;
  return info(problem.operation).family == "cholesky"
             ? block::triangle_bytes(problem.n, entry)
             : block::matrix_bytes(problem.rows(), problem.n, entry);
}

bool solves_by_waves(const Problem& problem, const gpu::Device& device) {
  // A wave ends sooner than a thread, and with the factors given it needs no other.
  const bool leaves_device_idle =
      !factors_matrix(problem.operation) &&
      problem.batch * problem.columns <= Int64{device.multiprocessors} * kWavesToFill;
  return info(problem.operation).has_columns() &&
         (problem.columns <= kFewColumns || leaves_device_idle);
}

int threads_to_cover(Int64 count, const gpu::Device& device) {
  return static_cast<int>(divide_up(std::min<Int64>(count, kMostThreads), device.wave_width)) *
         device.wave_width;
}

gpu::KernelSource generate_source(const Problem& problem, const gpu::Device& device, Tuning tuning,
                                  bool is_on_chip, int solving_waves) {
  // clang-format off
  return kernel_source(problem, "block", device, tuning.lanes, concatenate(
      "  using Spec = kernels::BlockSpecialisation<", info(problem.type).spelling, ", ", problem.rows(), ", ",
      problem.n, ", ", spell(problem.options), ", ", tuning.lanes, ", ", tuning.panel, ", ",
      is_on_chip ? "true" : "false", ", ", solving_waves, ">;\n"
      "  kernels::BlockTask<Spec>::for_each(args, [](const auto& task) {\n"
      "    ", kernel_class(problem, "block"), "<Spec>(task).", info(problem.operation).name, "();\n"
      "  });\n"));
  // clang-format on
}

}  // namespace

int block_workspace_bytes(const Problem& problem, int shared_bytes) {
  const int vectors = kFewColumns * problem.n * info(problem.type).bytes;
  const bool fits = copy_bytes(problem) + vectors + kBookkeepingBytes <= shared_bytes;
  return fits || !factors_matrix(problem.operation) ? 0 : copy_bytes(problem);
}

Tuning choose_block_tuning(const Problem& problem, const gpu::Device& device) {
  Tuning tuning = measured_tuning(problem);
  if (!factors_matrix(problem.operation) && problem.columns > 1) {
    tuning.lanes = solves_by_waves(problem, device) ? 1 : threads_to_cover(problem.columns, device);
  } else if (problem.columns > kFewColumns) {
    tuning.lanes = std::max(tuning.lanes, threads_to_cover(problem.columns, device));
  }
  tuning.lanes = static_cast<int>(divide_up(tuning.lanes, device.wave_width)) * device.wave_width;
  return tuning;
}

Result<GpuPlan> plan_for_blocks(const Problem& problem, const gpu::Device& device, Tuning tuning) {
  const bool is_streamed = block_workspace_bytes(problem, device.shared_bytes) > 0;
  const Result<Int64> most_blocks = count_most_blocks(problem, device);
  if (!most_blocks) return most_blocks.error();

  const int waves = tuning.lanes / device.wave_width;
  const auto solving_waves = static_cast<int>(
      solves_by_waves(problem, device) ? std::min<Int64>(waves, problem.columns) : 0);
  // Few matrices with many right-hand sides: several blocks take each, and split its columns.
  const Int64 wanted = Int64{device.multiprocessors} * kWavesToFill * 2 / waves;
  const Int64 slices = std::clamp<Int64>(
      std::min(wanted, *most_blocks) / problem.batch, 1,
      divide_up(problem.columns, solving_waves > 0 ? solving_waves : tuning.lanes));

  const bool is_on_chip = factors_matrix(problem.operation) && !is_streamed;
  GpuPlan plan{
      .source = generate_source(problem, device, tuning, is_on_chip, solving_waves),
      .grid = {.blocks = std::min(problem.batch * slices, *most_blocks), .threads = tuning.lanes},
      .slices = slices};
  if (is_on_chip) plan.source.shared_bytes = copy_bytes(problem);
  return plan;
}

}  // namespace shoal::linalg
