#include "linalg/tuning.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace shoal::linalg {
namespace {

// Serves the sizes above those of the step before.
struct Step {
  int largest_size = kLargestSize;
  int lanes = 0;  // 0 leaves the tuning to the row of the largest batch
  int panel = 0;
  Dispatch dispatch = Dispatch::kShoal;
};

// A row or a step that is left out has the defaults.
struct Row {
  Platform platform;
  Operation operation;
  Type type;
  Int64 batch;
  Int64 columns;
  std::vector<Step> steps;
};

const std::vector<Row>& table() {
  using enum Operation;
  using enum Platform;
  using enum Type;
  using enum Dispatch;
  static const auto* const rows = new std::vector<Row>{
#include "linalg/tuning.inc"
  };
  return *rows;
}

int measured_size(const Problem& problem) {
  if (is_orthogonal(problem.operation)) {
    // That of a square matrix which takes as much memory.
    const team::Job job = job_of(problem);
    const double side = std::ceil(std::sqrt(job.rows() * job.stored_columns()));
    return std::min(static_cast<int>(side), kLargestOrthogonalSize);
  }
  // A matrix that is not square takes a block, however small it is.
  return problem.is_small() ? problem.n
                            : std::max({problem.n, problem.rows(), kLargestSmallSize + 1});
}

Step find_step(Platform platform, const Problem& problem, Int64 batch, Int64 columns) {
  const auto key = std::tuple(
      platform, info(problem.operation).tuned_as, problem.type,
      *(std::upper_bound(kMeasuredBatches.begin() + 1, kMeasuredBatches.end(), batch) - 1),
      *std::lower_bound(kMeasuredColumns.begin(), kMeasuredColumns.end() - 1, columns));
  const auto row = std::ranges::find(table(), key, [](const Row& each) {
    return std::tuple(each.platform, each.operation, each.type, each.batch, each.columns);
  });
  if (row == table().end()) return {};
  const auto step =
      std::ranges::lower_bound(row->steps, measured_size(problem), {}, &Step::largest_size);
  return step == row->steps.end() ? Step{} : *step;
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

}  // namespace

Tuning measured_tuning(const Problem& problem) {
  Step step = find_step(Platform::kCuda, problem, problem.batch, 1);
  if (step.lanes == 0) step = find_step(Platform::kCuda, problem, kMeasuredBatches.back(), 1);
  return {.lanes = step.lanes, .panel = step.panel};
}

Dispatch measured_dispatch(Platform platform, const Problem& problem) {
  const Int64 columns = is_orthogonal(problem.operation) ? 1 : problem.columns;
  Int64 batch = problem.batch;
  if (platform == Platform::kCuda) {
    if (is_lone_tall_qr(problem)) return Dispatch::kJax;
    if (is_batched_by_jax(problem)) batch = std::max(batch, kMeasuredBatches[1]);
  }
  return find_step(platform, problem, batch, columns).dispatch;
}

}  // namespace shoal::linalg
