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

namespace shoal::linalg {

// Of each diagonal of a band matrix, a GPU moves one cache line at a time.
constexpr int kSegmentBytes = 128;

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

  int diagonals() const { return info(operation).needs_square() ? 3 : rows(); }

  // Its k is at most one block of right-hand sides. A team takes the rest block by block.
  Spec spec(int segment_bytes = kSegmentBytes) const {
    const Int64 k = columns < team::kWidestRhsBlock ? columns : team::kWidestRhsBlock;
    return {rows(), n, info(operation).has_columns() ? static_cast<int>(k) : 0, options,
            segment_bytes / info(type).bytes};
  }

  // The array's letters, in the order in which it is stored.
  ArrayType as_stored(ArrayType array) const {
    const Transpose factor = array.has('k') ? options.right : options.left;
    if ((options.layout == Layout::kRows && array.has('k')) ||
        (is_transposed(factor) && array.has('n')))
      array.letters = {array.letters[1], array.letters[0]};
    return array;
  }

  // Its rows and columns in that order. A vector is one row.
  std::array<Int64, 2> extents(ArrayType array) const {
    const auto [first, second] = as_stored(array).letters;
    if (array.rank == 2) return {size_of(first), size_of(second)};
    return {1, array.rank == 1 ? size_of(first) : 1};
  }

  Int64 size_of(char letter) const {
    const bool is_full = options.extent == Extent::kFull;
    if (letter == 'k') return columns;
    if (letter == 'm' || (letter == 'p' && is_full)) return rows();
    if (letter == 'n' || (letter == 'q' && is_full)) return n;
    return min(rows(), n);
  }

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

// Finds an attribute's value by its name.
using Attributes = std::function<std::optional<int>(std::string_view)>;

// For a problem that has its operation, type and sizes.
Result<Options> read_options(const Problem& problem, const Attributes& attributes);

}  // namespace shoal::linalg
