// The driver for a thread::Solver, with a different matrix in each lane.
#include "linalg/cpu/driver.h"
#include "shoal/linalg/solver/thread.h"

namespace shoal::cpu::SHOAL_ISA {
namespace {

// `N` is 0 to leave the size to run time. Otherwise there is one right-hand side at most, and the
// matrix stays in registers, for which everything is inlined into this loop.
template <std::size_t kRow, class T, int W, int N = 0>
[[gnu::flatten]] void run_packs(const linalg::Problem& given, const launch::Arguments& arguments,
                                Subproblem subproblem, void* workspace) {
  using Size = std::conditional_t<N == 0, int, Fixed<N>>;
  using V = Packed<T, W>;
  using Solver = thread::Solver<V, Size, N == 0 ? Spec::kAny : 1>;
  const launch::Arguments args = arguments;
  linalg::Problem problem{.n = N == 0 ? given.n : N, .options = given.options};
  problem.options.left = problem.options.right = Transpose::kNone;  // so the sizes are constants
  Size n{};  // NOLINT(misc-const-correctness): it is set if it is an int
  if constexpr (N == 0) {
    n = given.n;
    problem.columns = given.columns;
  } else {
    problem.options.layout = Layout::kColumns;
    subproblem.columns = {0, 1};
  }
  const auto [begin, end] = subproblem.items;
  for (Int64 first = begin; first < end; first += W) {
    V in_registers[N == 0 ? 1 : N * N];
    IndexOf<V> pivots[thread::kCapacity<Size>];
    const Solver solver(n, problem.options, N == 0 ? static_cast<V*>(workspace) : in_registers,
                        pivots);
    // The last pack may overlap the one before, and write the same results again.
    run_function<kRow, T, W>(solver, problem, args, {first + W < end ? first : end - W, W},
                             subproblem.columns);
  }
}

template <std::size_t kRow, class T, int W>
Kernel in_workspace(int n) {
  using V = Packed<T, W>;
  return {run_packs<kRow, T, W>,
          Int64{sizeof(V)} * n * thread::Solver<V, int, Spec::kAny>::stride(n)};
}

}  // namespace

[[gnu::flatten]] Kernel find_packed(const linalg::Problem& problem) {
  return find_kernel<has_packed_kernel>(problem, [&]<std::size_t kRow, class T>() -> Kernel {
    constexpr int kWide = kFullWidth<T>;
    const int n = problem.columns == 1 ? problem.n : 0;
    if (problem.batch < kWide) return in_workspace<kRow, T, 1>(problem.n);
    if (n == 2) return {run_packs<kRow, T, kWide, 2>};
    if (n == 3) return {run_packs<kRow, T, kWide, 3>};
    if (n == 4) return {run_packs<kRow, T, kWide, 4>};
    return in_workspace<kRow, T, kWide>(problem.n);
  });
}

}  // namespace shoal::cpu::SHOAL_ISA
