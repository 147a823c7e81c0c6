// The CPU kernels' entry points, built once for each instruction set.
#pragma once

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

// Returns `visit<T>()`, for the C++ type T.
template <class Visit>
auto with_type(linalg::Type type, Visit visit) {
  if (type == linalg::Type::kFloat32) return visit.template operator()<float>();
  if (type == linalg::Type::kFloat64) return visit.template operator()<double>();
  if (type == linalg::Type::kComplex64) return visit.template operator()<Complex<float>>();
  return visit.template operator()<Complex<double>>();
}

}  // namespace shoal::cpu
