#include "linalg/cpu/run.h"

#include <algorithm>
#include <atomic>

#include "common/arithmetic.h"
#include "linalg/cpu/kernels.h"
#include "runtime/cpu/huge_pages.h"
#include "runtime/cpu/isa.h"
#include "runtime/cpu/subnormals.h"

namespace shoal::linalg {
namespace {

// In the unit of `cost`: some tens of microseconds, which repays waking a thread.
constexpr Int64 kChunkCost = Int64{1} << 21;

// A multiple of the right-hand sides that any kernel takes together.
constexpr Int64 kColumnGrain = 192;

struct InstructionSet {
  int vector_bytes;
  cpu::EntryPoint* packed;
  cpu::EntryPoint* blocked;
  cpu::EntryPoint* orthogonal;
};

InstructionSet describe([[maybe_unused]] cpu::Isa isa) {
  InstructionSet found{};
#ifdef SHOAL_HAS_BASELINE
  found = {16, cpu::baseline::run_packed, cpu::baseline::run_blocked,
           cpu::baseline::run_orthogonal};
#endif
#ifdef SHOAL_HAS_AVX2
  if (isa == cpu::Isa::kAvx2)
    found = {32, cpu::avx2::run_packed, cpu::avx2::run_blocked, cpu::avx2::run_orthogonal};
#endif
#ifdef SHOAL_HAS_AVX512
  if (isa == cpu::Isa::kAvx512)
    found = {64, cpu::avx512::run_packed, cpu::avx512::run_blocked, cpu::avx512::run_orthogonal};
#endif
  return found;
}

// Whether to give each lane a matrix, and not an entry of one. The bounds are where the two kinds
// of kernel measured alike.
bool prefers_packs(const Problem& problem, int lanes) {
  const Operation operation = problem.operation;
  if (!cpu::has_blocked_kernel(operation)) return true;
  if (!problem.is_small()) return false;
  const Int64 columns = operation == Operation::kInv ? problem.n : problem.columns;
  // Such a batch runs on one lane.
  if (problem.batch < lanes) return problem.n < 16 && columns < 10;
  return columns * problem.n < (factors_matrix(operation) ? 576 : 256);
}

// Of the first result, if that is a matrix.
Int64 result_bytes(const Problem& problem) {
  const ArrayType array = info(problem.operation).signature.results()[0];
  if (array.rank < 2) return 0;
  const Int64 entries = problem.size_of(array.letters[0]) * problem.size_of(array.letters[1]);
  return problem.batch * entries * info(problem.type).bytes;
}

// Roughly the bytes that the arithmetic touches, for one matrix and its right-hand sides.
Int64 cost(const Problem& problem) {
  const Int64 n = problem.n + 2;
  const Int64 passes = is_orthogonal(problem.operation) ? 8 : 1;
  return passes * (problem.rows() + 2) * n * (n / 2 + problem.columns) * info(problem.type).bytes;
}

// Every subproblem has `grain` matrices or more, unless the batch has fewer.
void split_among_threads(const cpu::Pool& pool, const Problem& problem, Int64 grain,
                         const std::function<void(cpu::Subproblem)>& run) {
  const Int64 matrices = divide_up(kChunkCost, cost(problem) * grain) * grain;
  const Int64 groups = divide_up(std::max<Int64>(problem.batch - grain + 1, 1), matrices);
  // Splitting the columns repeats the factorization, so it is only for want of matrices.
  const Int64 group_cost = cost(problem) * std::min(matrices, problem.batch);
  const Int64 wanted =
      std::max<Int64>(1, std::min(4 * Int64{pool.threads} / groups, group_cost / kChunkCost));
  const Int64 columns = divide_up(problem.columns, wanted * kColumnGrain) * kColumnGrain;
  const Int64 slices = divide_up(problem.columns, columns);

  cpu::parallel_for(pool, groups * slices, [&](Int64 item) {
    const auto range = [](Int64 index, Int64 count, Int64 length, Int64 total) {
      return cpu::Range{.begin = index * length,
                        .end = index + 1 == count ? total : (index + 1) * length};
    };
    run({.matrices = range(item / slices, groups, matrices, problem.batch),
         .columns = range(item % slices, slices, columns, problem.columns)});
  });
}

}  // namespace

Status run_on_cpu(const cpu::Pool& pool, const Problem& problem,
                  const launch::Arguments& arguments) {
  const Result<cpu::Isa> isa = cpu::active_isa();
  if (!isa) return isa.error();
  if (problem.batch == 0) return {};
  const InstructionSet kernels = describe(*isa);
  const int lanes = kernels.vector_bytes / info(info(problem.type).real).bytes;
  // One kind of kernel takes the whole call, so that a matrix's place does not change its bits.
  const bool is_packed = prefers_packs(problem, lanes);
  cpu::EntryPoint* kernel = is_packed ? kernels.packed : kernels.blocked;
  if (is_orthogonal(problem.operation)) kernel = kernels.orthogonal;
  std::atomic<bool> has_failed = false;
  const auto run = [&](cpu::Subproblem subproblem) {
    const cpu::FlushSubnormals flush;
    if (!kernel(problem, arguments, subproblem)) has_failed = true;
  };
  // Splitting would take longer than a small call does.
  if (problem.batch <= kChunkCost / cost(problem)) {
    run({.matrices = {0, problem.batch}, .columns = {0, problem.columns}});
  } else {
    cpu::prefer_huge_pages(arguments.results[0], result_bytes(problem));
    split_among_threads(pool, problem, is_packed ? lanes : 1, run);
  }
  if (has_failed) return error("there is no memory to work on a matrix of size ", problem.n);
  return {};
}

}  // namespace shoal::linalg
