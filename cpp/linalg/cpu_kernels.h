// The CPU kernels' entry point, built once for each instruction set.
#pragma once

#include "linalg/problem.h"
#include "shoal/kernels/arguments.h"

namespace shoal::cpu {

struct Range {
  Int64 begin;
  Int64 end;
};

// The part of a call that one thread does at a time.
struct Share {
  Range matrices;
  Range columns;
};

using Kernels = void(const linalg::Problem&, const kernels::Arguments&, Share);

namespace baseline {
Kernels run_kernels;
}
namespace avx2 {
Kernels run_kernels;
}
namespace avx512 {
Kernels run_kernels;
}

}  // namespace shoal::cpu
