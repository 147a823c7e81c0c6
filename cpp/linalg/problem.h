// One call of a linear-algebra operation, apart from its data and its device.
#pragma once

#include <array>
#include <bit>
#include <functional>
#include <optional>
#include <string_view>
#include <tuple>

#include "common/result.h"
#include "linalg/table.h"
#include "shoal/linalg/orthogonal/job.h"

namespace shoal::linalg {

struct Problem {
  Operation operation = Operation::kLuFactor;
  Type type = Type::kFloat32;  // this too if the operation has no matrix
  int n = 1;
  Int64 batch = 0;
  Int64 columns = 1;
  Options options{};
  int extra_rows = 0;         // which may be negative
  Int64 workspace_bytes = 0;  // that a call on a GPU brings

  int rows() const { return n + extra_rows; }
  bool is_small() const { return n <= kLargestSmallSize && extra_rows == 0; }
  Int64 size_of(char letter) const;

  // The array's dimensions, in the order in which it is stored.
  ArrayType as_stored(ArrayType array) const;

  // The kernel headers have no standard library to order the options with.
  friend bool operator<(const Problem& a, const Problem& b) {
    const auto fields = [](const Problem& x) {
      return std::tuple(x.operation, x.type, x.n, x.extra_rows, x.batch, x.columns,
                        x.workspace_bytes,
                        std::bit_cast<std::array<unsigned char, sizeof(Options)>>(x.options));
    };
    return fields(a) < fields(b);
  }
};

// For an operation of the orthogonal family.
team::Job job_of(const Problem& problem);

// Finds an attribute's value by its name.
using Attributes = std::function<std::optional<int>(std::string_view)>;

Result<Options> read_options(Operation operation, Type type, const Attributes& attributes);

}  // namespace shoal::linalg
