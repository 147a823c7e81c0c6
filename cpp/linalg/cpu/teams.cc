// The driver for operations that are written for teams, with a different matrix in each lane.
#include "linalg/cpu/driver.h"

namespace shoal::cpu::SHOAL_ISA {
namespace {

// The processor fetches ahead only in a long segment of a band matrix's diagonal.
constexpr int kLongSegmentBytes = 4096;

// The sums of a panel and its columns take half the registers.
template <class T>
struct Lane : team::Solo<std::is_floating_point_v<T> ? 4 : 2> {
  static constexpr int kPanel = kVectorBytes == 64 ? 4 : 2;
  static constexpr int kFewestTrailing = 8;
};

template <std::size_t kRow, class T>
team::Footprint footprint(Spec spec) {
  return FunctionOf<kRow>::footprint(spec, !std::is_floating_point_v<T>);
}

template <std::size_t kRow, class T>
[[gnu::flatten]] void run_teams(const linalg::Problem& problem, const launch::Arguments& args,
                                Subproblem subproblem, void* workspace) {
  constexpr int kW = kFullWidth<T>;
  const auto [items, columns] = subproblem;
  const Spec spec = narrowed(problem.spec(kLongSegmentBytes), columns);
  auto* scratch = static_cast<Packed<T, kW>*>(workspace);
  const team::Context<Lane<T>, Packed<T, kW>> context{spec, scratch,
                                                      scratch + footprint<kRow, T>(spec).matrices};
  for (Int64 first = items.begin; first < items.end; first += kW) {
    const int count = items.end - first < kW ? static_cast<int>(items.end - first) : kW;
    run_function<kRow, T, kW>(context, problem, args, {first, count}, columns);
  }
}

}  // namespace

[[gnu::flatten]] Kernel find_teams(const linalg::Problem& problem) {
  return find_kernel<has_team_kernel>(problem, [&]<std::size_t kRow, class T>() -> Kernel {
    const Int64 entries = footprint<kRow, T>(problem.spec(kLongSegmentBytes)).stride(1);
    return {run_teams<kRow, T>, entries * Int64{sizeof(Packed<T, kFullWidth<T>>)}};
  });
}

}  // namespace shoal::cpu::SHOAL_ISA
