#include "linalg/gpu/plan.h"

#include <algorithm>
#include <bit>

#include "common/arithmetic.h"
#include "linalg/gpu/block_plan.h"
#include "linalg/gpu/source.h"
#include "linalg/gpu/team_plan.h"
#include "shoal/core/chunk.h"

namespace shoal::linalg {
namespace {

constexpr int kMostLanes = 32;
constexpr int kMostWavesPerBlock = 4;

// A thread keeps the right-hand sides in its registers too, if they are few.
constexpr int kMostThreadColumns = 8;
constexpr int kMostThreadBytes = 512;

// Enough for one of the largest matrices on each of 132 multiprocessors. An SVD keeps two.
constexpr Int64 kMostWorkspaceBytes = Int64{136} << 20;
constexpr Int64 kMostWorkspaceMatrices = 528;
// With more right-hand sides than this, several blocks may each work on a copy of one matrix.
constexpr int kColumnsPerCopy = 256;
// HIP counts the threads of a grid in 32 bits.
constexpr Int64 kMostBlocks = Int64{1} << 22;

int workspace_bytes_per_block(const Problem& problem, int shared_bytes) {
  if (info(problem.operation).is_for_teams) return team_workspace_bytes(problem, shared_bytes);
  return problem.is_small() ? 0 : block_workspace_bytes(problem, shared_bytes);
}

int lanes_to_cover(Int64 count) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::min<Int64>(count, kMostLanes))));
}

bool fits_one_thread(const Problem& problem) {
  return problem.columns <= kMostThreadColumns &&
         problem.n * (problem.n + problem.columns) * info(problem.type).bytes <= kMostThreadBytes;
}

// An upper bound, which follows the padding of group::Tile.
Int64 shared_bytes_per_wave(const Problem& problem, const gpu::Device& device, int lanes) {
  constexpr int kBankCycle = 128;
  const bool shares_cycle = lanes > 1 && lanes < kBankCycle / kChunkBytes;
  const auto tile = [&](Int64 rows, Int64 row_bytes) {
    const Int64 padding = rows * kChunkBytes + (shares_cycle ? kBankCycle - kChunkBytes : 0);
    const Int64 matrix = rows * row_bytes + (row_bytes % kChunkBytes == 0 ? padding : 0);
    return matrix * (device.wave_width / lanes) + kChunkBytes;
  };
  const Int64 n = problem.n;
  const Int64 vector = n * info(problem.type).bytes;
  const Int64 indices = tile(1, n * 4);
  if (lanes == 1) return tile(1, n * vector) + tile(1, problem.columns * vector) + indices;
  return tile(n, vector) + tile(1, vector) + indices;
}

// The table was measured on NVIDIA's GPUs. For AMD's RDNA, Clang spills a large float64 Cholesky
// factorization unless each lane has a single row.
bool needs_lane_per_row(const Problem& problem, const gpu::Device& device) {
  return device.architecture.starts_with("gfx1") && problem.type == Type::kFloat64 &&
         info(problem.operation).routine == Routine::kPotrf && problem.n > kMostLanes / 2;
}

Int64 matrix_waves(const Problem& problem, const gpu::Device& device, int lanes) {
  return divide_up(problem.batch, device.wave_width / lanes);
}

// Whether a group loads, stores or applies pivots through shared memory.
bool has_indices(const Problem& problem) {
  const OperationInfo& row = info(problem.operation);
  if (row.header != "lu") return false;
  return problem.operation == Operation::kSolve ? problem.columns > 1
                                                : row.signature.results()[0].rank == 2;
}

gpu::KernelSource generate_source(const Problem& problem, const gpu::Device& device, Tuning tuning,
                                  int waves) {
  if (tuning.lanes == 1) return thread_source(problem, device, waves);
  const bool has_slices = problem.columns > 1;
  const std::string call =
      concatenate("run_groups<group::Solver<T, kSpec, ", tuning.lanes, ", ", tuning.panel, ", ",
                  spell(has_indices(problem)), ">, ", waves, ", ", spell(has_slices), ">");
  return cooperative_source(
      problem, device, {waves * device.wave_width},
      {"linalg/solver/group", call, has_slices ? Spec::kAny : problem.spec().k});
}

}  // namespace

Int64 workspace_bytes(const Problem& problem, int shared_bytes) {
  const Int64 bytes = workspace_bytes_per_block(problem, shared_bytes);
  if (bytes == 0) return 0;
  const Int64 copies = problem.batch * divide_up(problem.columns, kColumnsPerCopy);
  return bytes * std::min({copies, kMostWorkspaceMatrices, kMostWorkspaceBytes / bytes});
}

Result<Int64> count_most_blocks(const Problem& problem, const gpu::Device& device, int residents) {
  const Int64 bytes = workspace_bytes_per_block(problem, device.shared_bytes);
  if (bytes == 0) return kMostBlocks;
  if (problem.workspace_bytes < bytes) {
    return error("needs a workspace of ", bytes, " bytes or more on this device, got ",
                 problem.workspace_bytes);
  }
  // Blocks get equal chunks of the batch, so a few beyond a full device would double the time.
  const Int64 blocks = problem.workspace_bytes / bytes;
  const Int64 full = std::max(device.multiprocessors * residents, 1);
  return blocks < problem.batch && blocks > full ? blocks / full * full : blocks;
}

Int64 count_slices(const gpu::Device& device, Int64 waves, Int64 most) {
  const Int64 wanted = Int64{device.multiprocessors} * kWavesToFill * 2;
  return std::max<Int64>(std::min(wanted / waves, most), 1);
}

Tuning choose_tuning(const Problem& problem, const gpu::Device& device) {
  if (info(problem.operation).is_for_teams) return choose_team_tuning(problem, device);
  if (!problem.is_small()) return choose_block_tuning(problem, device);
  Tuning tuning = measured_tuning(problem);
  if (problem.columns > 1 && (tuning.lanes > 1 || !fits_one_thread(problem))) {
    tuning.lanes = std::max(tuning.lanes, lanes_to_cover(problem.columns));
    // Substitution is unrolled by panels too, and more than this many are slow to compile.
    tuning.panel = std::max(tuning.panel, static_cast<int>(divide_up(problem.n, 8)));
  }
  // The table is for batches that fill the device. A smaller one ends sooner on more lanes.
  const auto leaves_device_idle = [&] {
    return tuning.lanes > 1 &&
           matrix_waves(problem, device, tuning.lanes) < device.multiprocessors * 4LL;
  };
  while (tuning.lanes < lanes_to_cover(problem.n) &&
         (leaves_device_idle() || needs_lane_per_row(problem, device) ||
          shared_bytes_per_wave(problem, device, tuning.lanes) > gpu::kLeastSharedBytes)) {
    tuning.lanes *= 2;
  }
  return tuning;
}

Result<GpuPlan> plan_for_gpu(const Problem& problem, const gpu::Device& device, Tuning tuning) {
  if (info(problem.operation).is_for_teams) return plan_for_teams(problem, device, tuning);
  if (!problem.is_small()) return plan_for_blocks(problem, device, tuning);
  const Int64 most_waves =
      gpu::kLeastSharedBytes / shared_bytes_per_wave(problem, device, tuning.lanes);
  if (most_waves == 0) {
    return error("size ", problem.n, " on ", tuning.lanes, " lanes does not fit in shared memory");
  }
  const auto waves = static_cast<int>(
      std::bit_floor(static_cast<unsigned>(std::min<Int64>(most_waves, kMostWavesPerBlock))));

  const Int64 tiles = matrix_waves(problem, device, tuning.lanes);
  const Int64 slices =
      tuning.lanes > 1 ? count_slices(device, tiles, divide_up(problem.columns, tuning.lanes)) : 1;
  const int threads = waves * device.wave_width;
  return GpuPlan{.source = generate_source(problem, device, tuning, waves),
                 .grid = {.blocks = divide_up(tiles * slices, waves), .threads = threads},
                 .slices = slices};
}

}  // namespace shoal::linalg
