#include "linalg/gpu_tuning.h"

namespace shoal::linalg {

Tuning measured_tuning(const Problem& problem) {
  const int bytes = problem.n * problem.n * info(problem.type).bytes;
  if (bytes <= 200) return {1, 1};
  int lanes = 2;
  while (lanes < 32 && lanes < problem.n &&
         (problem.n + lanes - 1) / lanes * problem.n * info(problem.type).bytes > 160)
    lanes *= 2;
  return {lanes, problem.n <= 8 ? 1 : 4};
}

}  // namespace shoal::linalg
