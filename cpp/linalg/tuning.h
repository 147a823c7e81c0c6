// Which kernel is fastest for a problem, or whether JAX is. The scripts in benchmarks/ measure it,
// and write tuning.csv. Each line there serves the sizes from `smallest` to `largest`.
#pragma once

#include <array>
#include <cstdint>

#include "linalg/problem.h"

namespace shoal::linalg {

// A measured batch stands for those up to the next, and the last for those that fill a device.
inline constexpr std::array<Int64, 5> kMeasuredBatches = {1, 7, 16, 256, 1024};
// A measured number of right-hand sides stands for fewer, and the last also for more.
inline constexpr std::array<Int64, 4> kMeasuredColumns = {1, 8, 32, 1024};

enum class Platform : std::uint8_t { kCpu, kCuda };

enum class Dispatch : std::uint8_t {
  kShoal,
  kJaxNarrowly,  // by less than a tenth of a call, with its dispatch
  kJax,
};

// The choices that change a GPU kernel's speed, and not what it computes.
struct Tuning {
  int lanes = 1;  // that share a matrix: a power of two, or whole waves
  int panel = 1;  // elimination steps, or a lane's rows, that share one loop body
};

// For one right-hand side, on any GPU.
Tuning measured_tuning(const Problem& problem);

Dispatch measured_dispatch(Platform platform, const Problem& problem);

}  // namespace shoal::linalg
