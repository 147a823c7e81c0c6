// The GPU kernels are otherwise instantiated only at run time. This shows them to the linters.
#include "shoal/kernels/group_cholesky.h"
#include "shoal/kernels/group_lu.h"
#include "shoal/kernels/thread_cholesky.h"
#include "shoal/kernels/thread_lu.h"

namespace shoal::kernels {

using ByThread = Specialisation<float, 3, 2, Options{}, 1, 4, 1>;
using OneColumn = Specialisation<double, 7, 1, Options{}, 4, 4, 2>;
using ManyColumns =
    Specialisation<Complex<float>, 8, 0,
                   Options{.transpose = Transpose::kConjugate, .layout = Layout::kRows}, 8, 2, 4>;

template class ThreadLu<ByThread>;
template class GroupLu<OneColumn>;
template class GroupLu<ManyColumns>;
template class ThreadCholesky<ByThread>;
template class GroupCholesky<OneColumn>;
template class GroupCholesky<ManyColumns>;

}  // namespace shoal::kernels
