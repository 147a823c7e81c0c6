#include "linalg/cpu_kernels.h"

#include "linalg/cpu_operations.h"
#include "shoal/thread/permutation.h"

namespace shoal::cpu::SHOAL_ISA {
namespace {

using linalg::Operation;

// From this many, right-hand sides are better in the lanes than matrices, whose own lie far apart.
constexpr Int64 kManyColumns = 256;

// Everything is inlined into this loop, so that small matrices stay in registers.
template <class T, int W, class Size, class Work>
[[gnu::flatten, gnu::noinline]] void for_each_pack(const kernels::Arguments args, Size n,
                                                   Range matrices, Work work) {
  for (Int64 first = matrices.begin; first < matrices.end; first += W) {
    PackArrays<T, W, Size> arrays(args, n, first);
    work(arrays);
  }
}

template <class T, int W, class Size>
void run_packs(const linalg::Problem& problem, const kernels::Arguments& args, Size n,
               Share share) {
  if (share.matrices.begin == share.matrices.end) return;
  const auto run = [&](auto work) { for_each_pack<T, W>(args, n, share.matrices, work); };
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
      run(Solve(problem, share.columns));
  }
}

[[gnu::flatten]] void pivots_to_permutation(const kernels::Arguments& args, int n, Range matrices) {
  for (Int64 i = matrices.begin; i < matrices.end; ++i) {
    thread::pivots_to_permutation(args.pivots + i * n, args.result_pivots + i * n, n);
  }
}

// Whole packs first, then what is left one matrix at a time.
template <class T>
void run_type(const linalg::Problem& problem, const kernels::Arguments& args, Share share) {
  constexpr int kWide = kFullWidth<T>;
  const auto [begin, end] = share.matrices;
  const Int64 middle = problem.columns >= kManyColumns ? begin : end - (end - begin) % kWide;
  const Share packs{.matrices = {begin, middle}, .columns = share.columns};
  switch (problem.columns == 1 ? problem.n : 0) {
    case 2:
      run_packs<T, kWide>(problem, args, Fixed<2>(), packs);
      break;
    case 3:
      run_packs<T, kWide>(problem, args, Fixed<3>(), packs);
      break;
    case 4:
      run_packs<T, kWide>(problem, args, Fixed<4>(), packs);
      break;
    default:
      run_packs<T, kWide>(problem, args, problem.n, packs);
  }
  run_packs<T, 1>(problem, args, problem.n, {.matrices = {middle, end}, .columns = share.columns});
}

}  // namespace

void run_kernels(const linalg::Problem& problem, const kernels::Arguments& args, Share share) {
  if (problem.operation == Operation::kPivotsToPermutation) {
    pivots_to_permutation(args, problem.n, share.matrices);
    return;
  }
  switch (problem.type) {
    case linalg::Type::kFloat32:
      run_type<float>(problem, args, share);
      break;
    case linalg::Type::kFloat64:
      run_type<double>(problem, args, share);
      break;
    case linalg::Type::kComplex64:
      run_type<Complex<float>>(problem, args, share);
      break;
    case linalg::Type::kComplex128:
      run_type<Complex<double>>(problem, args, share);
      break;
  }
}

}  // namespace shoal::cpu::SHOAL_ISA
