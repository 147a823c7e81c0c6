#include "linalg/cpu/run.h"

#include "linalg/cpu/kernels.h"
#include "runtime/cpu/huge_pages.h"
#include "runtime/cpu/isa.h"
#include "shoal/linalg/solver/thread.h"

namespace shoal::linalg {
namespace {

// A multiple of the right-hand sides that any kernel takes together.
constexpr Int64 kColumnGrain = 192;

struct InstructionSet {
  int vector_bytes;
  cpu::FindKernel* packed;
  cpu::FindKernel* teams;
  cpu::FindKernel* blocked;
};

InstructionSet describe([[maybe_unused]] cpu::Isa isa) {
  using namespace cpu;
  InstructionSet found{};
#ifdef SHOAL_HAS_BASELINE
  found = {16, baseline::find_packed, baseline::find_teams, baseline::find_blocked};
#endif
#ifdef SHOAL_HAS_AVX2
  if (isa == Isa::kAvx2) found = {32, avx2::find_packed, avx2::find_teams, avx2::find_blocked};
#endif
#ifdef SHOAL_HAS_AVX512
  if (isa == Isa::kAvx512)
    found = {64, avx512::find_packed, avx512::find_teams, avx512::find_blocked};
#endif
  return found;
}

// Whether to give each lane a matrix, and not an entry of one. The bounds are where the two kinds
// of kernel measured alike.
bool prefers_packs(const Problem& problem, int lanes) {
  const Operation operation = problem.operation;
  if (!cpu::has_blocked_kernel(info(operation))) return true;
  if (info(operation).routine == Routine::kGemm) return problem.columns == 1;
  if (cpu::is_orthogonal(info(operation))) {
    constexpr Int64 kMostPackBytes = Int64{4} << 20;
    if (Int64{problem.rows()} * problem.n * info(problem.type).bytes * lanes > kMostPackBytes)
      return false;
    // The scalar steps of a lone matrix count for less as it grows.
    return problem.batch * 6 >= std::min({problem.rows(), problem.n, 12 * lanes});
  }
  if (!cpu::has_packed_kernel(info(operation))) return false;
  const bool is_single = info(problem.type).real == Type::kFloat32;
  if (problem.extra_rows != 0 || problem.n > (is_single ? thread::kCapacity<int> : 48))
    return false;
  const Int64 columns = operation == Operation::kInv ? problem.n : problem.columns;
  // Such a batch runs on one lane.
  if (problem.batch < lanes) return problem.n < 16 && columns < 10;
  // A few packs would be shared out unevenly, and the last overlaps.
  if (problem.n > 40 && problem.batch < Int64{4} * lanes) return false;
  if (operation == Operation::kInv) return true;
  if (factors_matrix(operation)) return columns <= lanes || columns * problem.n < 576;
  return columns <= lanes / 2 || columns * problem.n < 256;
}

// Of one matrix and its right-hand sides.
Int64 cost(const Problem& problem) {
  const Int64 n = problem.n + 2;
  const Int64 bytes = info(problem.type).bytes;
  // A product makes no copy, and no step of it waits for another.
  if (info(problem.operation).routine == Routine::kGemm)
    return problem.rows() * n * (problem.columns + 2) * bytes / 2;
  if (info(problem.operation).is_banded())
    return n * problem.diagonals() * (problem.diagonals() + problem.columns) * bytes;
  const OperationInfo& row = info(problem.operation);
  const Int64 passes = cpu::is_orthogonal(row) || row.largest_size == kLargestMediumSize ? 8 : 1;
  return passes * (problem.rows() + 2) * n * (n / 2 + problem.columns) * bytes;
}

}  // namespace

Status run_on_cpu(const cpu::Pool& pool, const Problem& problem,
                  const launch::Arguments& arguments) {
  const Result<cpu::Isa> isa = cpu::active_isa();
  if (!isa) return isa.error();
  const OperationInfo& row = info(problem.operation);
  const InstructionSet kernels = describe(*isa);
  const int lanes = kernels.vector_bytes / info(info(problem.type).real).bytes;
  // One kernel takes the whole call, so that a matrix's place does not change its bits.
  const bool is_packed = prefers_packs(problem, lanes);
  cpu::FindKernel* find_packed = row.is_for_teams ? kernels.teams : kernels.packed;
  const cpu::Kernel kernel = (is_packed ? find_packed : kernels.blocked)(problem);

  if (const ArrayType first = row.signature.results()[0]; first.rank == 2) {
    const auto [rows, columns] = problem.extents(first);
    cpu::prefer_huge_pages(arguments.results[0],
                           problem.batch * rows * columns * info(problem.type).bytes);
  }
  const auto run = [&](cpu::Subproblem subproblem, void* workspace) {
    kernel.run(problem, arguments, subproblem, workspace);
    return Status();
  };
  return cpu::launch_on(pool,
                        {.items = problem.batch,
                         .item_cost = cost(problem),
                         .workspace_bytes = kernel.workspace_bytes,
                         .item_grain = is_packed ? lanes : 1,
                         .columns = problem.columns,
                         .column_grain = kColumnGrain},
                        std::cref(run));
}

}  // namespace shoal::linalg
