// Fused kernels and users' own are otherwise instantiated only at run time. This shows their
// headers for a CPU to the linters.
#define SHOAL_LANES 2
#define SHOAL_MASK_LANE int64_t

#include "shoal/fuse/calls.h"
#include "shoal/fuse/complex.h"
#include "shoal/fuse/memory.h"
#include "shoal/op/bounds.h"
#include "shoal/op/one_lane.h"
#include "shoal/op/pack_solvers.h"
#include "shoal/op/packs.h"

namespace shoal::fuse {
namespace {

template <class R>
auto use_arithmetic(R x) {
  const Complex<R> z = power(tangent(complex(x, x)), square_root(complex(x, next_after(x, x))));
  const auto n = convert<int32_t>(fuse::abs(log_plus_one(exponential_minus_one(divide(z, z)))));
  return reduce_precision(x, power(n, divide(n, n)), count_leading_zeros(shift_left(n, n)));
}

}  // namespace
}  // namespace shoal::fuse

int main(int count, char** /*words*/) {
  using namespace shoal::fuse;
  const auto x = static_cast<double>(count);
  return static_cast<int>(use_arithmetic(x) + use_arithmetic(splat(x))[0]);
}
