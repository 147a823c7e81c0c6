#include "linalg/gpu_tuning.h"

#include <algorithm>
#include <vector>

namespace shoal::linalg {
namespace {

struct Step {
  int largest_size;
  int lanes;
  int panel;
};

struct Row {
  Operation operation;
  Type type;
  std::vector<Step> steps;  // by size, up to kLargestSize
};

const std::vector<Row>& table() {
  using enum Operation;
  using enum Type;
  static const auto* const rows = new std::vector<Row>{
#include "linalg/gpu_tuning_table.inc"
  };
  return *rows;
}

// The measured operation that is most like this one.
Operation measured_twin(Operation operation) {
  if (operation == Operation::kAdjugate) return Operation::kInv;
  if (operation == Operation::kDet) return Operation::kSlogdet;
  if (operation == Operation::kPivotsToPermutation) return Operation::kLuSolve;
  return operation;
}

}  // namespace

Tuning measured_tuning(const Problem& problem) {
  const Operation measured = measured_twin(problem.operation);
  const auto row = std::ranges::find_if(table(), [&](const Row& each) {
    return each.operation == measured && each.type == problem.type;
  });
  // A matrix that is not square takes a block, however small it is.
  const int n =
      problem.is_small() ? problem.n : std::max({problem.n, problem.rows(), kLargestSmallSize + 1});
  const auto step = std::ranges::lower_bound(row->steps, n, {}, &Step::largest_size);
  return {.lanes = step->lanes, .panel = step->panel};
}

}  // namespace shoal::linalg
