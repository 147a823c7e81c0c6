// The CPU's kernels, built once for each instruction set.
#pragma once

#include "linalg/problem.h"
#include "runtime/cpu/launch.h"
#include "shoal/launch/arguments.h"

namespace shoal::cpu {

// One operation for one type, and perhaps one size.
struct Kernel {
  void (*run)(const linalg::Problem&, const launch::Arguments&, Subproblem, void* workspace);
  Int64 workspace_bytes = 0;
};

using FindKernel = Kernel(const linalg::Problem&);

namespace baseline {
FindKernel find_packed, find_teams, find_blocked;
}
namespace avx2 {
FindKernel find_packed, find_teams, find_blocked;
}
namespace avx512 {
FindKernel find_packed, find_teams, find_blocked;
}

// Which operations each of the three takes.

constexpr bool has_packed_kernel(const linalg::OperationInfo& row) { return !row.is_for_teams; }

constexpr bool has_team_kernel(const linalg::OperationInfo& row) {
  return row.is_for_teams && row.routine != linalg::Routine::kLaswp;
}

constexpr bool is_orthogonal(const linalg::OperationInfo& row) {
  using enum linalg::Routine;
  return row.routine == kGeqrf || row.routine == kUnmqr || row.routine == kHeev ||
         row.routine == kGesvd;
}

constexpr bool has_blocked_kernel(const linalg::OperationInfo& row) {
  if (row.routine == linalg::Routine::kGemm || is_orthogonal(row)) return true;
  return !has_team_kernel(row) && row.largest_size > linalg::kLargestSmallSize;
}

}  // namespace shoal::cpu
