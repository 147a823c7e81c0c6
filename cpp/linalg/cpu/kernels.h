// The CPU kernels' entry points, built once for each instruction set.
#pragma once

#include <type_traits>

#include "linalg/problem.h"
#include "shoal/launch/arguments.h"

namespace shoal::cpu {

struct Range {
  Int64 begin;
  Int64 end;
};

// The part of a call that one thread does at a time.
struct Subproblem {
  Range matrices;
  Range columns;
};

// Returns false if there is no memory to work in.
using EntryPoint = bool(const linalg::Problem&, const launch::Arguments&, Subproblem);

namespace baseline {
EntryPoint run_packed, run_blocked, run_orthogonal;
}
namespace avx2 {
EntryPoint run_packed, run_blocked, run_orthogonal;
}
namespace avx512 {
EntryPoint run_packed, run_blocked, run_orthogonal;
}

// Which operations each entry point takes.
constexpr bool has_packed_kernel(linalg::Operation operation) { return !is_orthogonal(operation); }

constexpr bool has_blocked_kernel(linalg::Operation operation) {
  return has_packed_kernel(operation) && info(operation).largest_size > linalg::kLargestSmallSize &&
         info(operation).routine != linalg::Routine::kLaswp;
}

// The parameter of an overload that serves these operations.
template <linalg::Operation... kServed>
struct For {
  template <linalg::Operation kOperation>
    requires((kOperation == kServed) || ...)
  // NOLINTNEXTLINE(misc-explicit-constructor)
  For(std::integral_constant<linalg::Operation, kOperation> /*tag*/) {}
};

// Calls `visit(tag)` with a tag that converts to the operation's `For`. That call is compiled for
// each row of the table that `kTakes`, so a missing overload is a compile error.
template <bool (*kTakes)(linalg::Operation), std::size_t kRow = 0, class Visit>
void with_operation(linalg::Operation operation, Visit visit) {
  if constexpr (kRow < linalg::kOperations.size()) {
    constexpr linalg::Operation kOperation = linalg::kOperations[kRow].operation;
    if constexpr (kTakes(kOperation)) {
      if (operation == kOperation)
        return visit(std::integral_constant<linalg::Operation, kOperation>());
    }
    with_operation<kTakes, kRow + 1>(operation, visit);
  }
}

// Returns `visit<T>()`, for the C++ type T.
template <class Visit>
auto with_type(linalg::Type type, Visit visit) {
  if (type == linalg::Type::kFloat32) return visit.template operator()<float>();
  if (type == linalg::Type::kFloat64) return visit.template operator()<double>();
  if (type == linalg::Type::kComplex64) return visit.template operator()<Complex<float>>();
  return visit.template operator()<Complex<double>>();
}

}  // namespace shoal::cpu
