// The GPU kernels are otherwise instantiated only at run time. This shows them to the linters.
#define SHOAL_ITEM_LANES 64

#include "shoal/core/prelude.h"
#include "shoal/fuse/block.h"
#include "shoal/lanes.h"
#include "shoal/launch/cooperative.h"
#include "shoal/launch/op_call.h"
#include "shoal/launch/thread.h"
#include "shoal/linalg/solver/block.h"
#include "shoal/linalg/solver/group.h"
#include "shoal/op/complex_math.h"
#include "shoal/op/dual_solvers.h"
#include "shoal/op/dual_sum.h"
#include "shoal/op/math.h"
#include "shoal/op/own_stack.h"
#include "shoal/operations/banded.h"
#include "shoal/operations/cholesky.h"
#include "shoal/operations/lu.h"
#include "shoal/operations/spectral.h"
#include "shoal/random.h"
#include "shoal/solvers.h"
#include "support/composed.h"

namespace shoal::launch {
namespace {

template <class T>
void run_every_solver(const Arguments& args, auto solver, auto task) {
  const auto in = task.template sides<const T>(args.operands[0], 1, Layout::kColumns);
  const auto out = task.template view<T>(args.results[0], 1, 1);
  const auto pivots = task.template view<int>(args.results[1], 1, 1);
  const auto status = task.status(args.results[2]);
  operations::LuFactor::run(solver, in, out, pivots, status);
  operations::LuSolve::run(solver, in, pivots, in, out);
  operations::Solve::run(solver, in, in, out, status);
  operations::Inv::run(solver, in, out, status);
  operations::Det::run(solver, in, out);
  operations::Cholesky::run(solver, in, out, status);
  operations::SolvePos::run(solver, in, in, out, status);
  operations::ChoSolve::run(solver, in, in, out);
}

template <class T, int N, int kLanes, int kThreads, bool kIsOnChip>
void run_eigh(const Arguments& args) {
  using operations::Eigh;
  constexpr Spec kSpec{N};
  run_teams<T, kSpec, Eigh::footprint(kSpec, false), TeamOf<kLanes>, kThreads, kIsOnChip>(
      args, [&](auto context, auto task) {
        Eigh::run(context, task.template view<const T>(args.operands[0], N, N),
                  task.template view<T>(args.results[0], 1, N),
                  task.template view<T>(args.results[1], N, N));
      });
}

void run_tridiagonal_solve(const Arguments& args) {
  using operations::TridiagonalSolve;
  constexpr Spec kSpec{99, 99, 32, {}, 16};
  run_teams<double, kSpec, TridiagonalSolve::footprint(kSpec, false), TeamOf<8>, 32, true, 32>(
      args, [&](auto context, auto task) {
        const auto d = task.template view<const double>(args.operands[0], 1, 99);
        const auto x = task.template sides<double>(args.results[0], 99, Layout::kColumns);
        TridiagonalSolve::run(context, d, d, d, x, x);
      });
}

[[maybe_unused]] void run_every_driver(const Arguments& args) {
  const auto run = [&](auto solver, auto task) { run_every_solver<double>(args, solver, task); };
  run_groups<group::Solver<double, Spec{7, 7, 1}, 4, 2>, 4, false>(args, run);
  run_groups<group::Solver<double, Spec{8, 8, Spec::kAny}, 8, 4>, 2, true>(args, run);
  run_blocks<block::Solver<double, Spec{35}, block::Config{64, 16, true, 0, 1}>, 1>(args, run);
  run_blocks<block::Solver<double, Spec{99}, block::Config{128, 8, false, 24}>, 128>(args, run);
  run_tridiagonal_solve(args);
  run_eigh<float, 3, 1, 64, true>(args);
  run_eigh<double, 17, 128, 128, true>(args);
}

template <int N, int kLanes>
void run_fused_block(const Arguments& args) {
  fuse::run_blocks<kLanes, 64>(args.batch, args.workspace, [](Int64 /*item*/, auto seat) {
    auto* data = seat.template in_shared_memory<float>(0);
    const auto a = fuse::view<N, N>(data, seat);
    fuse::run_solver_together<operations::ChoSolve, Spec{N, N, N}, float, 0x8000, false, false>(
        seat, data, a, a, a);
    data[seat.lane()] = seat.exchange(*data, 1);
  });
}

[[maybe_unused]] void run_fused_drivers(const Arguments& args) {
  run_fused_block<35, 128>(args);
  fuse::run_groups<4, 32, 16, 0, 64>(args.batch, args.workspace, [](Int64 /*item*/, auto seat) {
    const auto a = fuse::view<9, 9>(seat.template in_workspace<float>(0), seat);
    fuse::run_solver_together<operations::ChoSolve, Spec{9, 9, 9}, float, 0>(seat, a, a, a);
  });
}

[[maybe_unused]] double run_users_functions(const uint32_t (&key)[2]) {
  double a[3][3] = {{random::normal<double>(key), op::math::min(1, random::uniform<float>(key))}};
  double vectors[3][3];
  double values[3];
  eigh(a, values, vectors);
  matmul(a, vectors, a);
  op::call_on_own_stack(1 << 20, [] { return ""; });
  return op::complex_math::sin(Complex<double>(a[0][0])).re;
}

[[maybe_unused]] void run_users_derivatives(const double (&a)[2][2], double (&gradient)[2][2]) {
  op::dual::Lifted<double[2][2]> x;
  op::dual::copy(x, a);
  op::dual::pull_back(x, gradient, [&](double& sum) {
    op::dual::Number<double> q[2][2];
    op::dual::Number<double> r[2][2];
    op::dual::Number<double> values[2];
    qr(x, q, r);
    svdvals(r, values);
    eigvalsh(q, values);
    cholesky(r);
    cho_solve(r, values);
    inv(q);
    op::dual::add_pairing(sum, pow(det(q), values[0]), 1.0);
  });
}

[[maybe_unused]] void run_users_lanes(const Batch<Sum<float[4]>>& sums, const float (&x)[4]) {
  const float top = lanes::max(4, [&](int i) { return x[i]; });
  lanes::once([&] { op::dual::sum_tangents(sums[0])[1] += top; });
}

}  // namespace

template class DirectLoader<const BFloat16, ThreadItems<4, 2>>;
template class PackedLoader<const Complex<float>, ThreadItems<2, 2>>;
template class PackedLoader<float, ThreadItems<4, 2>>;
template class OptionalLoader<int, ThreadItems<1, 2>>;
template class StagedLoader<const float[3][3], ThreadItems<1, 2>, 0>;
template class StagedLoader<double[5], ThreadItems<1, 2>, 1>;

}  // namespace shoal::launch

template class shoal::testing::Composed<2, 1>;
template struct shoal::op::Call<3, 2, shoal::Int64>;
