// The GPU kernels are otherwise instantiated only at run time. This shows them to the linters.
#include "shoal/core/prelude.h"
#include "shoal/launch/block_cholesky.h"
#include "shoal/launch/block_lu.h"
#include "shoal/launch/group_cholesky.h"
#include "shoal/launch/group_lu.h"
#include "shoal/launch/op_call.h"
#include "shoal/launch/op_loaders.h"
#include "shoal/launch/team_orthogonal.h"
#include "shoal/launch/thread_cholesky.h"
#include "shoal/launch/thread_lu.h"
#include "shoal/solvers.h"

namespace shoal::launch {

using ByThread = Specialisation<float, 3, 2, Options{}, 1, 4, 1>;
using OneColumn = Specialisation<double, 7, 1, Options{}, 4, 4, 2>;
using ManyColumns =
    Specialisation<Complex<float>, 8, 0, Options{.transpose = Transpose::kConjugate}, 8, 2, 4>;
using ManyRows = Specialisation<double, 8, 0, Options{.layout = Layout::kRows}, 8, 2, 4>;
using OnChip = BlockSpecialisation<float, 35, 35, Options{}, 64, 16, true, 0, 1>;
using Streamed = BlockSpecialisation<Complex<double>, 99, 99, Options{}, 128, 8, false, 0, 0>;
using LeftLooking = BlockSpecialisation<double, 99, 99, Options{}, 128, 8, false, 24, 1>;

template class ThreadLu<ByThread>;
template class GroupLu<OneColumn>;
template class GroupLu<ManyColumns>;
template class ThreadCholesky<ByThread>;
template class GroupCholesky<OneColumn>;
template class GroupCholesky<ManyRows>;
template class BlockLu<OnChip>;
template class BlockLu<LeftLooking>;
template class BlockCholesky<Streamed>;
template class BlockCholesky<LeftLooking>;

constexpr team::Job kJob{
    .method = team::Method::kSvd, .m = 9, .n = 7, .has_vectors = true, .options = {}};
template class Orthogonal<TeamLoader<float, kJob, 4, 2, 64, true>>;
template class Orthogonal<TeamLoader<Complex<double>, kJob, 128, 1, 128, false>>;

}  // namespace shoal::launch

namespace shoal::op {

template struct Call<3, 2, Int64>;
template class DirectLoader<const BFloat16, ThreadItems<4, 2>>;
template class PackedLoader<const Complex<float>, ThreadItems<2, 2>>;
template class PackedLoader<float, ThreadItems<4, 2>>;
template class StagedLoader<const float[3][3], ThreadItems<1, 2>, 0>;
template class StagedLoader<double[5], ThreadItems<1, 2>, 1>;

}  // namespace shoal::op
