// The GPU kernels are otherwise instantiated only at run time. This shows them to the linters.
#include "shoal/kernels/group_lu.h"
#include "shoal/kernels/thread_lu.h"

namespace shoal::kernels {

template class ThreadLu<Specialisation<float, 3, 2, Transpose::kNone, 1, 4, 1>>;
template class GroupLu<Specialisation<double, 7, 1, Transpose::kNone, 4, 4, 2>>;
template class GroupLu<Specialisation<Complex<float>, 8, 0, Transpose::kConjugate, 8, 2, 4>>;

}  // namespace shoal::kernels
