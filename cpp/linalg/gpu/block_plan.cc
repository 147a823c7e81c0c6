#include "linalg/gpu/block_plan.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "linalg/gpu/source.h"
#include "shoal/scope/block/footprint.h"

namespace shoal::linalg {
namespace {

// Up to this many right-hand sides take a wave each, which costs less than a thread each.
constexpr int kFewColumns = 4;

// Beside the matrix and the vectors, a block keeps its pivots and its candidates for them.
constexpr int kBookkeepingBytes = 7 * 1024;

constexpr int kMostThreads = 256;

constexpr int kNarrowestWithTwoResidents = 16;

int copy_bytes(const Problem& problem) {
  const int entry = info(problem.type).bytes;
  return info(problem.operation).routine == Routine::kPotrf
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

int spare_shared_bytes(const Problem& problem, int shared_bytes, int vectors) {
  return shared_bytes - kBookkeepingBytes - vectors * problem.n * info(problem.type).bytes;
}

// What a block keeps in shared memory.
struct Residency {
  bool is_on_chip = false;
  int block_column = 0;  // see block::Config
  int bytes = 0;
  int residents = 1;  // the blocks that a multiprocessor is meant to hold
};

// The widest equal block columns that let so many blocks be resident, or none if not even a panel
// does.
Residency fit_block_columns(const Problem& problem, const gpu::Device& device, int panel,
                            int solving_waves, int residents) {
  const int available = spare_shared_bytes(problem, device.shared_bytes / residents, solving_waves);
  const Int64 panels = divide_up(problem.n, panel);
  for (int count = 1; count <= panels; ++count) {
    const int width = static_cast<int>(divide_up(panels, count)) * panel;
    const int bytes =
        block::block_column_bytes(problem.rows(), width, panel, info(problem.type).bytes);
    if (bytes <= available) return {.block_column = width, .bytes = bytes, .residents = residents};
  }
  return {};
}

// A second block works while the first waits at a barrier, which is worth narrower block columns.
Residency choose_block_columns(const Problem& problem, const gpu::Device& device, Tuning tuning,
                               int solving_waves) {
  if (problem.batch > device.multiprocessors && 2 * tuning.lanes <= kThreadsWithAmpleRegisters) {
    const Residency halves = fit_block_columns(problem, device, tuning.panel, solving_waves, 2);
    if (halves.block_column >= kNarrowestWithTwoResidents) return halves;
  }
  return fit_block_columns(problem, device, tuning.panel, solving_waves, 1);
}

Residency choose_residency(const Problem& problem, const gpu::Device& device, Tuning tuning,
                           int solving_waves) {
  const OperationInfo& operation = info(problem.operation);
  Residency residency;
  if (factors_matrix(problem.operation)) {
    if (block_workspace_bytes(problem, device.shared_bytes) == 0)
      return {.is_on_chip = true, .bytes = copy_bytes(problem)};
    residency = choose_block_columns(problem, device, tuning, solving_waves);
  }
  // Threads that take a column each share a row block of the factors, after the factorization.
  if (problem.operation == Operation::kInv || (operation.has_columns() && solving_waves == 0)) {
    residency.bytes =
        std::max(residency.bytes,
                 block::panel_buffer_bytes(problem.n, tuning.panel, info(problem.type).bytes));
  }
  return residency;
}

// With the factors given, a block mostly waits for memory. Left alone, NVRTC may then take one
// register too many for the last large block, or too few for a lone wave to overlap its loads.
int choose_residents(const Problem& problem, const gpu::Device& device, Tuning tuning) {
  if (factors_matrix(problem.operation) || problem.columns > 1) return 0;
  if (tuning.lanes == kMostThreads) return problem.type == Type::kComplex128 ? 3 : 4;
  // Some multiprocessors with less memory than this hold only 16 blocks.
  const bool holds_many = device.shared_bytes > 128 * 1024;
  return holds_many && tuning.lanes == device.wave_width && is_complex(problem.type) ? 20 : 0;
}

gpu::KernelSource generate_source(const Problem& problem, const gpu::Device& device, Tuning tuning,
                                  Residency residency, int solving_waves) {
  const OperationInfo& row = info(problem.operation);
  const int grain = solving_waves > 0 ? solving_waves : tuning.lanes;
  const std::string call =
      concatenate("run_blocks<block::Solver<T, kSpec, block::Config{", tuning.lanes, ", ",
                  tuning.panel, ", ", spell(residency.is_on_chip), ", ", residency.block_column,
                  ", ", solving_waves, "}, ", spell(row.header == "lu"), ">, ", grain, ">");
  return cooperative_source(
      problem, device, {tuning.lanes, residency.bytes, choose_residents(problem, device, tuning)},
      {"linalg/solver/block", call, problem.columns > 1 ? Spec::kAny : problem.spec().k});
}

}  // namespace

int block_workspace_bytes(const Problem& problem, int shared_bytes) {
  const bool fits = copy_bytes(problem) <= spare_shared_bytes(problem, shared_bytes, kFewColumns);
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
  const int waves = tuning.lanes / device.wave_width;
  const auto solving_waves = static_cast<int>(
      solves_by_waves(problem, device) ? std::min<Int64>(waves, problem.columns) : 0);
  const Residency residency = choose_residency(problem, device, tuning, solving_waves);
  const Result<Int64> most_blocks = count_most_blocks(problem, device, residency.residents);
  if (!most_blocks) return most_blocks.error();

  const Int64 most_slices =
      std::min(*most_blocks / problem.batch,
               divide_up(problem.columns, solving_waves > 0 ? solving_waves : tuning.lanes));
  const Int64 slices = count_slices(device, problem.batch * waves, most_slices);
  return GpuPlan{
      .source = generate_source(problem, device, tuning, residency, solving_waves),
      .grid = {.blocks = std::min(problem.batch * slices, *most_blocks), .threads = tuning.lanes},
      .slices = slices};
}

}  // namespace shoal::linalg
