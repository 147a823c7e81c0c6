#include "linalg/tuning.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <stdexcept>
#include <tuple>

namespace shoal::linalg {
namespace {

// A line of tuning.csv. A size that no line covers has the defaults.
struct Entry {
  using Key = std::tuple<Platform, Operation, Type, Int64, Int64>;

  Key key;  // with a measured batch and number of right-hand sides
  int smallest = 0;
  int largest = 0;
  Tuning tuning{.lanes = 0, .panel = 0};  // 0 leaves it to the line of the largest batch
  Dispatch dispatch = Dispatch::kShoal;
};

// An unknown name throws, and so does not compile.
template <class Enum>
constexpr Enum enumerator(std::initializer_list<std::string_view> names, std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) throw std::invalid_argument("unknown name in tuning.csv");
  return static_cast<Enum>(found - names.begin());
}

// Evaluated one by one, since the whole table is past Clang's limit for a constant expression.
consteval Entry entry(std::string_view platform, std::string_view operation, std::string_view type,
                      Int64 batch, Int64 columns, int smallest, int largest, int lanes, int panel,
                      std::string_view dispatch) {
  return {{enumerator<Platform>({"cpu", "cuda"}, platform),
           find_by_name(kOperations, operation)->operation, find_by_name(kTypes, type)->type, batch,
           columns},
          smallest,
          largest,
          {lanes, panel},
          enumerator<Dispatch>({"shoal", "jax_narrowly", "jax"}, dispatch)};
}

std::span<const Entry> entries() {
  static const Entry table[] = {
#include "tuning.inc"
  };
  return table;
}

int measured_size(const Problem& problem) {
  const OperationInfo& row = info(info(problem.operation).tuned_as);
  if (row.is_for_teams) {
    // That of a square matrix which takes as much memory as the operand, or a full factor.
    Int64 entries = Int64{problem.rows()} * problem.n;
    for (const ArrayType array : row.signature.results()) {
      const auto [rows, columns] = problem.extents(array);
      entries = std::max(entries, rows * columns);
    }
    return std::min(static_cast<int>(std::ceil(std::sqrt(entries))), row.largest_size);
  }
  // A matrix that is not square takes a block, however small it is.
  return problem.is_small() ? problem.n
                            : std::max({problem.n, problem.rows(), kLargestSmallSize + 1});
}

Entry find_entry(Platform platform, const Problem& problem, Int64 batch, Int64 columns) {
  const Entry::Key key(
      platform, info(problem.operation).tuned_as, problem.type,
      *(std::upper_bound(kMeasuredBatches.begin() + 1, kMeasuredBatches.end(), batch) - 1),
      *std::lower_bound(kMeasuredColumns.begin(), kMeasuredColumns.end() - 1, columns));
  const int size = measured_size(problem);
  for (const Entry& each : entries()) {
    if (each.key == key && each.smallest <= size && size <= each.largest) return each;
  }
  return {};
}

// The table is for square matrices. A GPU's thread reflects a whole column, so a lone matrix takes
// time in proportion to its rows, while cuSOLVER's hardly depends on them.
bool is_lone_tall_qr(const Problem& problem) {
  // Up to either, the kernel measured level or ahead on an H100.
  constexpr int kMostRows = 128;
  constexpr int kMostColumns = 16;
  return info(problem.operation).routine == Routine::kGeqrf && problem.batch == 1 &&
         problem.rows() > kMostRows && problem.n > kMostColumns;
}

// From two matrices on, JAX gives these to cuSOLVER's batched routines, so a few are not like one.
bool is_batched_by_jax(const Problem& problem) {
  const Routine routine = info(problem.operation).routine;
  return problem.batch > 1 && (routine == Routine::kHeev || routine == Routine::kGesvd);
}

// A thread of a GPU, or a lane of a CPU's vector, goes down a whole band matrix. So a few long ones
// are faster in JAX, which on a GPU divides each among threads.
Dispatch band_dispatch(Platform platform, const Problem& problem) {
  if (problem.operation != Operation::kTridiagonalSolve) return Dispatch::kShoal;
  if (platform == Platform::kCpu) return problem.batch < 8 ? Dispatch::kJax : Dispatch::kShoal;
  // In units of the kernel's time for a row. With several columns, JAX takes each of each in turn.
  constexpr Int64 kCall = 256;
  constexpr Int64 kColumn = 20;
  constexpr Int64 kFullBatch = 8192;
  const bool is_faster = problem.columns == 1
                             ? problem.n > kCall && problem.batch < kFullBatch
                             : problem.n > kCall + kColumn * problem.batch * problem.columns;
  return is_faster ? Dispatch::kJax : Dispatch::kShoal;
}

// A CPU's kernel takes as long for one matrix as for a whole pack, and the rule's steps do not.
Dispatch pullback_dispatch(Platform platform, const Problem& problem) {
  constexpr Int64 kWidestPack = 16;
  const bool is_faster = platform == Platform::kCpu && problem.batch < kWidestPack;
  return is_faster ? Dispatch::kJax : Dispatch::kShoal;
}

}  // namespace

Tuning measured_tuning(const Problem& problem) {
  for (const Int64 batch : {problem.batch, kMeasuredBatches.back()}) {
    const Tuning tuning = find_entry(Platform::kCuda, problem, batch, 1).tuning;
    if (tuning.lanes != 0) return tuning;
  }
  return {};
}

Dispatch measured_dispatch(Platform platform, const Problem& problem) {
  if (info(problem.operation).is_banded()) return band_dispatch(platform, problem);
  if (info(problem.operation).header == "pullbacks") return pullback_dispatch(platform, problem);
  const Int64 columns = info(problem.operation).is_for_teams ? 1 : problem.columns;
  Int64 batch = problem.batch;
  if (platform == Platform::kCuda) {
    if (problem.operation == Operation::kSchur) return Dispatch::kShoal;  // JAX has none.
    if (is_lone_tall_qr(problem)) return Dispatch::kJax;
    if (is_batched_by_jax(problem)) batch = std::max(batch, kMeasuredBatches[1]);
  }
  return find_entry(platform, problem, batch, columns).dispatch;
}

}  // namespace shoal::linalg
