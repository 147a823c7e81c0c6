#include "ffi/linalg_call.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

namespace shoal::ffi {
namespace {

using linalg::Item;
using xla::ffi::AnyBuffer;
using xla::ffi::DataType;

// In the order of linalg::kTypes.
constexpr std::array kDataTypes = {DataType::F32, DataType::F64, DataType::C64, DataType::C128};

DataType data_type(linalg::Type type) { return kDataTypes[static_cast<std::size_t>(type)]; }

std::string describe(DataType type, std::span<const std::int64_t> dimensions) {
  std::string text = concatenate(type, "[");
  for (std::size_t i = 0; i < dimensions.size(); ++i) {
    text += concatenate(i == 0 ? "" : ",", dimensions[i]);
  }
  return text + "]";
}

std::span<const std::int64_t> dimensions(const AnyBuffer& buffer) {
  return {buffer.dimensions().begin(), buffer.dimensions().size()};
}

std::string describe(const AnyBuffer& buffer) {
  return describe(buffer.element_type(), dimensions(buffer));
}

Status check(const AnyBuffer& buffer, Item item, const linalg::Problem& problem,
             std::span<const std::int64_t> batch) {
  DataType type = data_type(problem.type);
  if (item == Item::kPivots || item == Item::kStatus) type = DataType::S32;
  if (item == Item::kRealScalar) type = data_type(info(problem.type).real);

  const std::array<std::int64_t, 2> extents = {
      problem.n, item == Item::kColumns ? problem.columns : problem.n};
  const bool is_table = item == Item::kMatrix || item == Item::kColumns;
  const auto core =
      std::span(extents).first(is_table ? 2 : static_cast<std::size_t>(item == Item::kPivots));

  const auto found = dimensions(buffer);
  if (buffer.element_type() == type && found.size() == batch.size() + core.size() &&
      std::ranges::equal(found.first(batch.size()), batch) &&
      std::ranges::equal(found.last(core.size()), core)) {
    return {};
  }
  std::vector<std::int64_t> needed(batch.begin(), batch.end());
  needed.insert(needed.end(), core.begin(), core.end());
  return error("got a buffer ", describe(buffer), " where it needs ", describe(type, needed));
}

Result<linalg::Problem> read_problem(linalg::Operation operation, const AnyBuffer& matrix,
                                     const AnyBuffer& last_operand,
                                     xla::ffi::Dictionary attributes) {
  const auto* type = std::ranges::find(kDataTypes, matrix.element_type());
  const auto shape = dimensions(matrix);
  if (type == kDataTypes.end() || shape.size() < 2 || shape.back() < 1 ||
      shape.back() > linalg::kLargestSize) {
    return error("needs real or complex matrices of size 1 to ", linalg::kLargestSize, ", got ",
                 describe(matrix));
  }
  linalg::Problem problem{
      .operation = operation,
      .type = static_cast<linalg::Type>(type - kDataTypes.begin()),
      .n = static_cast<int>(shape.back()),
      .batch = std::accumulate(shape.begin(), shape.end() - 2, Int64{1}, std::multiplies<>())};
  if (!info(operation).has_columns()) return problem;

  if (dimensions(last_operand).empty() || dimensions(last_operand).back() < 1) {
    return error("needs at least one right-hand side, got ", describe(last_operand));
  }
  problem.columns = dimensions(last_operand).back();
  const auto transpose = attributes.get<std::int32_t>("trans");
  if (!transpose.has_value() || *transpose < 0 || *transpose > 2) {
    return error("needs an int32 attribute \"trans\" of 0, 1 or 2");
  }
  problem.transpose = static_cast<Transpose>(*transpose);
  return problem;
}

std::size_t count(const std::array<Item, 3>& items) {
  return static_cast<std::size_t>(std::ranges::find(items, Item::kAbsent) - items.begin());
}

void bind_operand(kernels::Arguments& arguments, Item item, const void* data) {
  if (item == Item::kMatrix) arguments.a = data;
  if (item == Item::kPivots) arguments.pivots = static_cast<const int*>(data);
  if (item == Item::kColumns) arguments.b = data;
}

void bind_result(kernels::Arguments& arguments, Item item, void* data) {
  switch (item) {
    case Item::kPivots:
      arguments.result_pivots = static_cast<int*>(data);
      break;
    case Item::kRealScalar:
      arguments.result_log = data;
      break;
    case Item::kStatus:
      arguments.status = static_cast<int*>(data);
      break;
    default:
      arguments.result = data;
  }
}

}  // namespace

Result<LinalgCall> decode(linalg::Operation operation, xla::ffi::RemainingArgs operands,
                          xla::ffi::RemainingRets results, xla::ffi::Dictionary attributes) {
  const linalg::OperationInfo& signature = info(operation);
  const std::size_t operand_count = count(signature.operands);
  std::size_t result_count = count(signature.results);
  if (signature.results[result_count - 1] == Item::kStatus && results.size() < result_count) {
    --result_count;
  }
  if (operands.size() != operand_count || results.size() != result_count) {
    return error("got ", operands.size(), " operands and ", results.size(),
                 " results where it needs ", operand_count, " and ", result_count);
  }

  const auto matrix = operands.get<AnyBuffer>(0);
  const auto last_operand = operands.get<AnyBuffer>(operand_count - 1);
  if (!matrix.has_value() || !last_operand.has_value()) return error("needs arrays as operands");
  const auto problem = read_problem(operation, *matrix, *last_operand, attributes);
  if (!problem) return problem.error();
  const auto batch = dimensions(*matrix).first(dimensions(*matrix).size() - 2);

  kernels::Arguments arguments{};
  arguments.batch = problem->batch;
  arguments.columns = problem->columns;
  arguments.slices = 1;
  for (std::size_t i = 0; i < operand_count; ++i) {
    const auto buffer = operands.get<AnyBuffer>(i);
    if (!buffer.has_value()) return error("needs arrays as operands");
    const Status fits = check(*buffer, signature.operands[i], *problem, batch);
    if (!fits) return fits.error();
    bind_operand(arguments, signature.operands[i], buffer->untyped_data());
  }
  for (std::size_t i = 0; i < result_count; ++i) {
    auto buffer = results.get<AnyBuffer>(i);
    if (!buffer.has_value()) return error("needs arrays as results");
    const Status fits = check(**buffer, signature.results[i], *problem, batch);
    if (!fits) return fits.error();
    bind_result(arguments, signature.results[i], (*buffer)->untyped_data());
  }
  return LinalgCall{.problem = *problem, .arguments = arguments};
}

}  // namespace shoal::ffi
