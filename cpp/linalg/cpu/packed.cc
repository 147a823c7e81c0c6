// Each operation with a different matrix in each lane.
#include "linalg/cpu/kernels.h"
#include "linalg/cpu/operations.h"
#include "shoal/linalg/lu/thread_permutation.h"

namespace shoal::cpu::SHOAL_ISA {
namespace {

using enum linalg::Operation;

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
struct Kernels {
  const launch::Arguments& args;
  Options options;
  Size n;
  Subproblem subproblem;

  void run(For<kLuFactor> /*tag*/) const {
    on_packs([](auto& arrays) { lu_factor(arrays); });
  }
  void run(For<kInv> /*tag*/) const {
    on_packs([](auto& arrays) { gauss_jordan<InverseRow>(arrays); });
  }
  void run(For<kAdjugate> /*tag*/) const {
    on_packs([](auto& arrays) { gauss_jordan<AdjugateRow>(arrays); });
  }
  void run(For<kDet, kSlogdet> /*tag*/) const {
    on_packs([](auto& arrays) { det(arrays); });
  }
  void run(For<kCholesky> /*tag*/) const {
    on_packs([options = options](auto& arrays) { cholesky(arrays, options); });
  }

  void run(For<kLuSolve> /*tag*/) const {
    solve(Factors::kGivenWithPivots, Uplo::kMeanOfBoth, lu_trsms(options.transpose));
  }
  void run(For<kSolve> /*tag*/) const {
    solve(Factors::kByLu, Uplo::kMeanOfBoth, lu_trsms(options.transpose));
  }
  void run(For<kSolvePos> /*tag*/) const {
    solve(Factors::kByCholesky, options.uplo, cholesky_trsms(Triangle::kLower));
  }
  void run(For<kChoSolve> /*tag*/) const {
    solve(Factors::kGiven, triangle(), cholesky_trsms(options.triangle));
  }
  void run(For<kSolveTriangular> /*tag*/) const {
    solve(Factors::kGiven, triangle(), triangular_trsms(options));
  }

  [[gnu::flatten]] void run(For<kPivotsToPermutation> /*tag*/) const {
    for (Int64 i = subproblem.matrices.begin; i < subproblem.matrices.end; ++i) {
      thread::pivots_to_permutation(static_cast<const int*>(args.operands[0]) + i * n,
                                    static_cast<int*>(args.results[0]) + i * n, n);
    }
  }

 private:
  template <class Work>
  void on_packs(Work work) const {
    for_each_pack<T, W>(args, n, subproblem.matrices, work);
  }

  Uplo triangle() const {
    return options.triangle == Triangle::kLower ? Uplo::kLower : Uplo::kUpper;
  }

  void solve(Factors factors, Uplo uplo, Trsms trsms) const {
    const bool are_pivots_given = factors == Factors::kGivenWithPivots;
    const Substitution how{.b = args.operands[are_pivots_given ? 2 : 1],
                           .trsms = trsms,
                           .has_pivots = are_pivots_given || factors == Factors::kByLu,
                           .layout = options.layout};
    on_packs(Solve{factors, uplo, how, subproblem.columns});
  }
};

template <class T, int W, class Size>
[[gnu::flatten]] void run_packs(const linalg::Problem& problem, const launch::Arguments& args,
                                Size n, Subproblem subproblem) {
  const Kernels<T, W, Size> kernels{args, problem.options, n, subproblem};
  with_operation<has_packed_kernel>(problem.operation, [&](auto tag) { kernels.run(tag); });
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
  with_type(problem.type, [&]<class T>() { run_type<T>(problem, args, subproblem); });
  return true;
}

}  // namespace shoal::cpu::SHOAL_ISA
