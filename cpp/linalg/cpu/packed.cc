// Each operation with a different matrix in each lane.
#include "linalg/cpu/kernels.h"
#include "linalg/cpu/operations.h"
#include "shoal/linalg/lu/thread_permutation.h"

namespace shoal::cpu::SHOAL_ISA {
namespace {

using linalg::Operation;

// Everything is inlined into this loop, so that small matrices stay in registers.
template <class T, int W, class Size, class Work>
[[gnu::flatten, gnu::noinline]] void for_each_pack(const launch::Arguments args, Size n,
                                                   Range matrices, Work work) {
  for (Int64 first = matrices.begin; first < matrices.end; first += W) {
    // The last pack may overlap the one before, and write the same results again.
    PackArrays<T, W, Size> arrays(args, n, first + W < matrices.end ? first : matrices.end - W);
    work(arrays);
  }
}

template <class T, int W, class Size>
void run_packs(const linalg::Problem& problem, const launch::Arguments& args, Size n,
               Subproblem subproblem) {
  const auto run = [&](auto work) { for_each_pack<T, W>(args, n, subproblem.matrices, work); };
  switch (problem.operation) {
    case Operation::kLuFactor:
      run([](auto& arrays) { lu_factor(arrays); });
      break;
    case Operation::kInv:
      run([](auto& arrays) { gauss_jordan<InverseRow>(arrays); });
      break;
    case Operation::kAdjugate:
      run([](auto& arrays) { gauss_jordan<AdjugateRow>(arrays); });
      break;
    case Operation::kDet:
    case Operation::kSlogdet:
      run([](auto& arrays) { det(arrays); });
      break;
    case Operation::kCholesky:
      run([options = problem.options](auto& arrays) { cholesky(arrays, options); });
      break;
    default:
      run(Solve(problem, subproblem.columns));
  }
}

[[gnu::flatten]] void pivots_to_permutation(const launch::Arguments& args, int n, Range matrices) {
  for (Int64 i = matrices.begin; i < matrices.end; ++i) {
    thread::pivots_to_permutation(args.pivots + i * n, args.result_pivots + i * n, n);
  }
}

template <class T>
void run_type(const linalg::Problem& problem, const launch::Arguments& args,
              Subproblem subproblem) {
  constexpr int kWide = kFullWidth<T>;
  if (subproblem.matrices.end - subproblem.matrices.begin < kWide) {
    run_packs<T, 1>(problem, args, problem.n, subproblem);
    return;
  }
  switch (problem.columns == 1 ? problem.n : 0) {
    case 2:
      run_packs<T, kWide>(problem, args, Fixed<2>(), subproblem);
      break;
    case 3:
      run_packs<T, kWide>(problem, args, Fixed<3>(), subproblem);
      break;
    case 4:
      run_packs<T, kWide>(problem, args, Fixed<4>(), subproblem);
      break;
    default:
      run_packs<T, kWide>(problem, args, problem.n, subproblem);
  }
}

}  // namespace

bool run_packed(const linalg::Problem& problem, const launch::Arguments& args,
                Subproblem subproblem) {
  if (problem.operation == Operation::kPivotsToPermutation) {
    pivots_to_permutation(args, problem.n, subproblem.matrices);
  } else {
    with_type(problem.type, [&]<class T>() { run_type<T>(problem, args, subproblem); });
  }
  return true;
}

}  // namespace shoal::cpu::SHOAL_ISA
