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

// These differ from a measured operation only in a few instructions.
Operation measured_twin(Operation operation) {
  if (operation == Operation::kAdjugate) return Operation::kInv;
  if (operation == Operation::kDet) return Operation::kSlogdet;
  return operation;
}

}  // namespace

Tuning measured_tuning(const Problem& problem) {
  const auto row = std::ranges::find_if(table(), [&](const Row& each) {
    return each.operation == measured_twin(problem.operation) && each.type == problem.type;
  });
  const auto step = std::ranges::lower_bound(row->steps, problem.n, {}, &Step::largest_size);
  return {.lanes = step->lanes, .panel = step->panel};
}

}  // namespace shoal::linalg
