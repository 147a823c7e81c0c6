#include "linalg/gpu/team_plan.h"

#include <algorithm>
#include <bit>

#include "common/arithmetic.h"
#include "linalg/gpu/source.h"

namespace shoal::linalg {
namespace {

constexpr int kMostTeamWaves = 4;
// Small blocks leave less of a multiprocessor's shared memory unused.
constexpr int kUsualBlockBytes = 16 * 1024;
// For the partial sums of a block's waves.
constexpr int kPartialSumBytes = 256;

int scratch_bytes(const Problem& problem, int lanes) {
  return footprint(problem).stride(lanes) * info(problem.type).bytes;
}

// Of a wave, or of a block that is one team.
int cooperating_bytes(const Problem& problem, const gpu::Device& device, int lanes) {
  return lanes >= device.wave_width ? scratch_bytes(problem, 1)
                                    : device.wave_width / lanes * scratch_bytes(problem, lanes);
}

// The right-hand sides of one band matrix may be divided among teams, in multiples of this.
int grain(const Problem& problem) {
  const bool has_blocks = info(problem.operation).is_banded() && problem.columns > problem.spec().k;
  return has_blocks ? problem.spec().k : 0;
}

// Lanes share the columns that a step of a band's elimination updates. A lone one needs no barrier,
// and takes a few faster than several could.
int most_useful_lanes(const Problem& problem) {
  constexpr int kFewColumns = 8;
  if (!info(problem.operation).is_banded()) return std::max(problem.n, problem.rows());
  const int columns = problem.diagonals() - 1 + problem.spec().k;
  return columns <= kFewColumns ? 1 : columns;
}

// What each lane keeps of the matrix in its registers while it is reduced.
int held_bytes(const Problem& problem, const gpu::Device& device, int lanes) {
  const Routine routine = info(problem.operation).routine;
  const int entry_bytes = info(problem.type).bytes;
  if (routine == Routine::kGeqrf)
    return operations::Qr::job_of(problem.spec()).held_bytes(lanes, entry_bytes);
  if (routine == Routine::kHeev && (lanes == 1 || lanes >= device.wave_width))
    return operations::Eigh::job_of(problem.spec()).held_bytes(lanes, entry_bytes);
  return 0;
}

// The blocks that leave enough registers for lanes that hold columns. Otherwise 0.
int count_residents(const Problem& problem, const gpu::Device& device, int lanes, BlockSize block) {
  // Each of a multiprocessor's schedulers has registers of its own.
  constexpr int kSchedulers = 4;
  constexpr int kRegisters = 1 << 14;
  constexpr int kMostResidents = 16;  // on the oldest GPUs
  constexpr int kOverheadBytes = 1024;
  const int held = held_bytes(problem, device, lanes) / 4;
  if (held == 0) return 0;
  const int registers = held + (info(problem.type).bytes == 4 ? 64 : 100);
  const int waves = kSchedulers * (kRegisters / (registers * device.wave_width));
  const int fitting = std::min(waves * device.wave_width / block.threads,
                               device.shared_bytes / (block.shared_bytes + kOverheadBytes));
  return std::clamp(fitting, 1, kMostResidents);
}

gpu::KernelSource generate_source(const Problem& problem, const gpu::Device& device, Tuning tuning,
                                  BlockSize block, bool is_on_chip) {
  if (is_on_chip) block.residents = count_residents(problem, device, tuning.lanes, block);
  const std::string call = concatenate("run_teams<T, kSpec, Function::footprint(kSpec, ",
                                       spell(is_complex(problem.type)), "), launch::TeamOf<",
                                       tuning.lanes, ", ", tuning.panel, ">, ", block.threads, ", ",
                                       spell(is_on_chip), ", ", grain(problem), ">");
  return cooperative_source(problem, device, block, {"scope/team/gpu", call, problem.spec().k});
}

}  // namespace

team::Footprint footprint(const Problem& problem) {
  team::Footprint found{};
  const auto ask = [&]<class Function>(const Row<Function>& row) {
    if constexpr (requires { &Function::footprint; }) {
      if (row.operation == problem.operation)
        found = Function::footprint(problem.spec(), is_complex(problem.type));
    }
  };
  std::apply([&](const auto&... rows) { (ask(rows), ...); }, kRows);
  return found;
}

int team_workspace_bytes(const Problem& problem, int shared_bytes) {
  const bool fits = scratch_bytes(problem, 1) + kPartialSumBytes <= shared_bytes;
  return fits ? 0 : footprint(problem).matrices * info(problem.type).bytes;
}

Tuning choose_team_tuning(const Problem& problem, const gpu::Device& device) {
  // Exchanges follow one another, so one lane does them.
  const bool is_serial = info(problem.operation).routine == Routine::kLaswp;
  Tuning tuning = is_serial ? Tuning{} : measured_tuning(problem);
  if (info(problem.operation).is_banded())
    tuning.lanes = static_cast<int>(
        std::bit_floor(std::min<unsigned>(most_useful_lanes(problem), device.wave_width)));
  // For a narrow band, a lone lane is worth more than the waves that its scratch crowds out.
  const bool is_narrow = info(problem.operation).is_banded() && tuning.lanes == 1;
  const int most_bytes = is_narrow ? device.shared_bytes : gpu::kLeastSharedBytes;
  const auto has_too_little_memory = [&] {
    return tuning.lanes < device.wave_width &&
           cooperating_bytes(problem, device, tuning.lanes) > most_bytes;
  };
  // The table is for batches that fill the device. A smaller one ends sooner on more lanes.
  const auto leaves_device_idle = [&] {
    return tuning.lanes < std::min(most_useful_lanes(problem), device.wave_width) &&
           problem.batch * tuning.lanes < 4LL * device.multiprocessors * device.wave_width;
  };
  for (; has_too_little_memory() || leaves_device_idle(); tuning.lanes *= 2) {
    tuning.panel = std::max(tuning.panel / 2, 1);
  }
  return tuning;
}

Result<GpuPlan> plan_for_teams(const Problem& problem, const gpu::Device& device, Tuning tuning) {
  const Result<Int64> most_blocks = count_most_blocks(problem, device);
  if (!most_blocks) return most_blocks.error();
  const bool is_on_chip = team_workspace_bytes(problem, device.shared_bytes) == 0;
  if (!is_on_chip) tuning.lanes = std::max(tuning.lanes, device.wave_width);

  int waves = 1;
  int bytes = footprint(problem).vectors * info(problem.type).bytes;
  if (is_on_chip) {
    bytes = cooperating_bytes(problem, device, tuning.lanes);
    if (bytes > device.shared_bytes) {
      return error("size ", problem.n, " on ", tuning.lanes,
                   " lanes does not fit in shared memory");
    }
    if (tuning.lanes < device.wave_width)
      waves = std::clamp(kUsualBlockBytes / bytes, 1, kMostTeamWaves);
  }
  const int threads = waves * std::max(tuning.lanes, device.wave_width);
  const Int64 tasks = divide_up(problem.batch, threads / waves / tuning.lanes);
  const Int64 slices = grain(problem) > 0
                           ? count_slices(device, tasks, divide_up(problem.columns, grain(problem)))
                           : 1;
  const Int64 blocks = std::min(divide_up(tasks * slices, waves), *most_blocks);
  return GpuPlan{
      .source = generate_source(problem, device, tuning, {threads, waves * bytes}, is_on_chip),
      .grid = {.blocks = blocks, .threads = threads},
      .slices = slices};
}

}  // namespace shoal::linalg
