// The drivers that take one matrix at a time, with adjacent entries in the lanes of a vector.
#include <cstring>

#include "linalg/cpu/blocked/orthogonal.h"
#include "linalg/cpu/blocked/solver.h"
#include "linalg/cpu/driver.h"

namespace shoal::cpu::SHOAL_ISA {
namespace {

static_assert(linalg::kLargestSize <= blocked::Panel<float>::kMostRows);
static_assert(linalg::kLargestSize <= blocked::kLongestReflector);
static_assert(info(linalg::Operation::kMatmul).largest_size <= blocked::kMostTerms);

template <std::size_t kRow, class T>
[[gnu::flatten]] void run_blocked(const linalg::Problem& problem, const launch::Arguments& args,
                                  Subproblem subproblem, void* workspace) {
  const blocked::Solver<T> solver(problem.spec(), workspace);
  for (Int64 i = subproblem.items.begin; i < subproblem.items.end; ++i)
    run_function<kRow, T, 1>(solver, problem, args, {i, 1}, subproblem.columns);
}

template <class T>
Spec aligned_spec(const linalg::Problem& problem) {
  Spec spec = problem.spec();
  // With a stride of 1, a column could be taken for a row.
  spec.alignment = std::max<int>(kVectorBytes / sizeof(T), 2);
  return spec;
}

template <std::size_t kRow, class T>
[[gnu::flatten]] void run_orthogonal(const linalg::Problem& problem, const launch::Arguments& args,
                                     Subproblem subproblem, void* workspace) {
  const auto [items, columns] = subproblem;
  const Spec spec = narrowed(aligned_spec<T>(problem), columns);
  const int entries = FunctionOf<kRow>::footprint(spec, blocked::kIsComplex<T>).matrices;
  std::memset(workspace, 0, entries * sizeof(T));  // The padding must be finite.
  auto* scratch = static_cast<blocked::Entry<T>*>(workspace);
  const team::Context<blocked::Team, blocked::Entry<T>> context{spec, scratch, scratch + entries};
  for (Int64 i = items.begin; i < items.end; ++i)
    run_function<kRow, T, 1>(context, problem, args, {i, 1}, columns);
}

}  // namespace

[[gnu::flatten]] Kernel find_blocked(const linalg::Problem& problem) {
  return find_kernel<has_blocked_kernel>(problem, [&]<std::size_t kRow, class T>() -> Kernel {
    if constexpr (is_orthogonal(linalg::kOperations[kRow])) {
      const auto footprint =
          FunctionOf<kRow>::footprint(aligned_spec<T>(problem), blocked::kIsComplex<T>);
      return {run_orthogonal<kRow, T>, footprint.stride(1) * Int64{sizeof(T)}};
    } else {
      return {run_blocked<kRow, T>, blocked::Solver<T>::scratch_bytes(problem.spec())};
    }
  });
}

}  // namespace shoal::cpu::SHOAL_ISA
