#include "linalg/cpu.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "cpu/isa.h"
#include "cpu/subnormals.h"
#include "linalg/cpu_kernels.h"

namespace shoal::linalg {
namespace {

// Multiples of every pack's width, so that only the last share has a remainder.
constexpr Int64 kMatrixGrain = 16;
constexpr Int64 kColumnGrain = 64;

// In the unit of `cost`: some tens of microseconds, which repays waking a thread.
constexpr Int64 kShareCost = Int64{1} << 21;

cpu::Kernels* kernels_for([[maybe_unused]] cpu::Isa isa) {
#ifdef __x86_64__
  if (isa == cpu::Isa::kAvx512) return cpu::avx512::run_kernels;
  if (isa == cpu::Isa::kAvx2) return cpu::avx2::run_kernels;
#endif
  return cpu::baseline::run_kernels;
}

// Roughly the bytes that the arithmetic touches, for one matrix and `columns` right-hand sides.
Int64 cost(const Problem& problem, Int64 columns) {
  const Int64 n = problem.n + 2;
  return n * n * (n / 2 + columns) * info(problem.type).bytes;
}

}  // namespace

Status run_on_cpu(const cpu::Pool& pool, const Problem& problem,
                  const kernels::Arguments& arguments) {
  const Result<cpu::Isa>& isa = cpu::active_isa();
  if (!isa) return isa.error();
  if (problem.batch == 0) return {};
  cpu::Kernels* const run_kernels = kernels_for(*isa);
  const auto run = [&](cpu::Share share) {
    const cpu::FlushSubnormals flush;
    run_kernels(problem, arguments, share);
  };
  // Planning shares would take longer than a small call does.
  if (problem.batch <= kShareCost / cost(problem, problem.columns)) {
    run({.matrices = {0, problem.batch}, .columns = {0, problem.columns}});
    return {};
  }

  const Int64 matrices =
      divide_up(kShareCost, cost(problem, problem.columns) * kMatrixGrain) * kMatrixGrain;
  const Int64 groups = divide_up(problem.batch, matrices);
  // Splitting the columns repeats the factorization, so it is only for want of matrices.
  const Int64 group_cost = cost(problem, problem.columns) * std::min(matrices, problem.batch);
  const Int64 wanted =
      std::max<Int64>(1, std::min(4 * Int64{pool.threads} / groups, group_cost / kShareCost));
  const Int64 columns = divide_up(problem.columns, wanted * kColumnGrain) * kColumnGrain;
  const Int64 slices = divide_up(problem.columns, columns);

  cpu::parallel_for(pool, groups * slices, [&](Int64 item) {
    const auto range = [](Int64 index, Int64 length, Int64 total) {
      return cpu::Range{.begin = index * length, .end = std::min((index + 1) * length, total)};
    };
    run({.matrices = range(item / slices, matrices, problem.batch),
         .columns = range(item % slices, columns, problem.columns)});
  });
  return {};
}

}  // namespace shoal::linalg
