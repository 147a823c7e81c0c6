#include "ffi/linalg_call.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

namespace shoal::ffi {
namespace {

using linalg::ArrayType;
using linalg::Element;
using linalg::Problem;
using xla::ffi::AnyBuffer;
using xla::ffi::DataType;
using Extents = std::span<const std::int64_t>;

// In the order of linalg::kTypes.
constexpr std::array kDataTypes = {DataType::F32, DataType::F64, DataType::C64, DataType::C128};

DataType data_type(Element element, linalg::Type type) {
  const std::optional<linalg::Type> own = type_of(element, type);
  return own ? kDataTypes[static_cast<std::size_t>(*own)] : DataType::S32;
}

std::string describe(DataType type, Extents dimensions) {
  std::string text = concatenate(type, "[");
  for (std::size_t i = 0; i < dimensions.size(); ++i) {
    text += concatenate(i == 0 ? "" : ",", dimensions[i]);
  }
  return text + "]";
}

std::string describe(const AnyBuffer& buffer) {
  return describe(buffer.element_type(), dimensions(buffer));
}

Status check(const AnyBuffer& buffer, ArrayType array, const Problem& problem, Extents batch) {
  const DataType type = data_type(array.element, problem.type);
  const std::array<Int64, 2> extents = problem.extents(array);
  const auto core = std::span(extents).last(array.rank);

  const Extents found = dimensions(buffer);
  if (buffer.element_type() == type && found.size() == batch.size() + core.size() &&
      std::ranges::equal(found.first(batch.size()), batch) &&
      std::ranges::equal(found.last(core.size()), core)) {
    return {};
  }
  std::vector<std::int64_t> needed(batch.begin(), batch.end());
  needed.insert(needed.end(), core.begin(), core.end());
  return error("got a buffer ", describe(buffer), " where it needs ", describe(type, needed));
}

// The extent of a buffer's dimension that has this letter, or 0 if it has too few.
Int64 extent_of(char letter, ArrayType array, const AnyBuffer& buffer) {
  const Extents shape = dimensions(buffer);
  if (shape.size() < array.rank) return 0;
  return shape.last(array.rank)[array.letters[0] == letter ? 0 : 1];
}

Extents batch_of(const AnyBuffer& buffer, ArrayType array) {
  return dimensions(buffer).first(dimensions(buffer).size() - array.rank);
}

// The first operand gives the type, the batch and the size, and the last the right-hand sides.
Result<Problem> read_problem(const linalg::OperationInfo& row, const AnyBuffer& first_operand,
                             const AnyBuffer& last_operand, xla::ffi::Dictionary attributes) {
  const ArrayType first = row.signature.operands().front();
  const bool is_matrix = first.element == Element::kValue;
  const auto* type =
      is_matrix ? std::ranges::find(kDataTypes, first_operand.element_type()) : kDataTypes.begin();
  const Extents shape = dimensions(first_operand);
  if (type == kDataTypes.end() || shape.size() < first.rank ||
      !has_kernel(row.operation, shape.last(first.rank).front(), shape.back())) {
    if (row.is_banded()) {
      return error("needs 1 to ", row.largest_size, " real or complex diagonals of length 1 to ",
                   linalg::kLongestBand, ", got ", describe(first_operand));
    }
    const std::string_view kind = row.needs_square() ? "square " : "";
    return error("needs ", is_matrix ? concatenate("real or complex ", kind, "matrices") : "pivots",
                 " of size 1 to ", row.largest_size, ", got ", describe(first_operand));
  }
  const Extents batch = batch_of(first_operand, first);
  Problem problem{
      .operation = row.operation,
      .type = static_cast<linalg::Type>(type - kDataTypes.begin()),
      .n = static_cast<int>(shape.back()),
      .batch = std::accumulate(batch.begin(), batch.end(), Int64{1}, std::multiplies<>())};
  problem.extra_rows = static_cast<int>(shape.last(first.rank).front()) - problem.n;

  const auto options = read_options(problem, [&](std::string_view name) {
    const auto value = attributes.get<std::int32_t>(name);
    return value.has_value() ? std::optional(*value) : std::nullopt;
  });
  if (!options) return options.error();
  problem.options = *options;
  if (is_transposed(options->left)) {
    problem.n = problem.rows();
    problem.extra_rows = -problem.extra_rows;
  }
  if (!row.has_columns()) return problem;

  problem.columns =
      extent_of('k', problem.as_stored(row.signature.operands().back()), last_operand);
  if (problem.columns < 1) {
    return error("needs at least one right-hand side, got ", describe(last_operand));
  }
  if (problem.columns > row.most_columns()) {
    return error("needs at most ", row.most_columns(), " columns, got ", describe(last_operand));
  }
  return problem;
}

// A last result of bytes, of any shape, is the workspace.
std::optional<AnyBuffer> find_workspace(xla::ffi::RemainingRets results) {
  if (results.empty()) return {};
  auto last = results.get<AnyBuffer>(results.size() - 1);
  if (!last.has_value() || (*last)->element_type() != DataType::U8) return {};
  return **last;
}

}  // namespace

Status LinalgCall::decode(const Frame& frame) {
  const auto& [operands, results, attributes] = frame;
  const linalg::OperationInfo& row = info(problem_.operation);
  const std::span operand_types = row.signature.operands();
  std::span result_types = row.signature.results();
  const std::optional<AnyBuffer> workspace = find_workspace(results);
  const std::size_t given_results = results.size() - (workspace ? 1 : 0);
  if (result_types.back().element == Element::kStatus && given_results < result_types.size()) {
    result_types = result_types.first(result_types.size() - 1);
  }
  if (operands.size() != operand_types.size() || given_results != result_types.size()) {
    return error("got ", operands.size(), " operands and ", given_results,
                 " results where it needs ", operand_types.size(), " and ", result_types.size());
  }

  const auto first_operand = operands.get<AnyBuffer>(0);
  const auto last_operand = operands.get<AnyBuffer>(operands.size() - 1);
  if (!first_operand.has_value() || !last_operand.has_value())
    return error("needs arrays as operands");
  auto problem = read_problem(row, *first_operand, *last_operand, attributes);
  if (!problem) return problem.error();
  const Extents batch = batch_of(*first_operand, operand_types.front());

  problem_ = *problem;
  is_isolated_ = attributes.contains("isolated");
  if (workspace) {
    workspace_ = workspace->untyped_data();
    problem_.workspace_bytes = static_cast<Int64>(workspace->size_bytes());
  }
  for (std::size_t i = 0; i < operand_types.size(); ++i) {
    const auto buffer = operands.get<AnyBuffer>(i);
    if (!buffer.has_value()) return error("needs arrays as operands");
    const Status fits = check(*buffer, operand_types[i], *problem, batch);
    if (!fits) return fits.error();
    buffers_[i] = locate(*buffer, false);
  }
  for (std::size_t i = 0; i < result_types.size(); ++i) {
    auto buffer = results.get<AnyBuffer>(i);
    if (!buffer.has_value()) return error("needs arrays as results");
    const Status fits = check(**buffer, result_types[i], *problem, batch);
    if (!fits) return fits.error();
    buffers_[launch::kMostOperands + i] = locate(**buffer, true);
  }
  return {};
}

launch::Arguments LinalgCall::arguments() const {
  launch::Arguments arguments{{}, {}, workspace_, problem_.batch, problem_.columns, /*slices=*/1};
  const std::span all(buffers_);
  std::ranges::transform(all.first<launch::kMostOperands>(), arguments.operands, &Buffer::data);
  std::ranges::transform(all.last<launch::kMostResults>(), arguments.results, &Buffer::data);
  return arguments;
}

}  // namespace shoal::ffi
