#include "ffi/linalg_call.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "ffi/handlers.h"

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

std::string describe(const AnyBuffer& buffer) {
  return describe(buffer.element_type(), dimensions(buffer));
}

// Which of b's two core dimensions counts the right-hand sides.
std::size_t column_axis(const linalg::Problem& problem) {
  return problem.options.layout == Layout::kRows ? 0 : 1;
}

Status check(const AnyBuffer& buffer, Item item, const linalg::Problem& problem,
             std::span<const std::int64_t> batch) {
  DataType type = data_type(problem.type);
  if (item == Item::kPivots || item == Item::kStatus) type = DataType::S32;
  if (item == Item::kRealScalar || item == Item::kValues) type = data_type(info(problem.type).real);

  const std::array<Int64, 2> extents = problem.core_extents(item);
  const auto core = std::span(extents).first(core_rank(item));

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

Result<linalg::Problem> read_problem(linalg::Operation operation, const AnyBuffer& first_operand,
                                     const AnyBuffer& last_operand,
                                     xla::ffi::Dictionary attributes) {
  const Item first = info(operation).operands[0];
  const auto* type = first == Item::kMatrix
                         ? std::ranges::find(kDataTypes, first_operand.element_type())
                         : kDataTypes.begin();
  const auto shape = dimensions(first_operand);
  if (type == kDataTypes.end() || shape.size() < core_rank(first) ||
      !has_kernel(operation, shape.last(core_rank(first)).front(), shape.back())) {
    const std::string_view kind = needs_square(operation) ? "square " : "";
    return error(
        "needs ",
        first == Item::kMatrix ? concatenate("real or complex ", kind, "matrices") : "pivots",
        " of size 1 to ", largest_size(operation), ", got ", describe(first_operand));
  }
  const auto batch = shape.first(shape.size() - core_rank(first));
  linalg::Problem problem{
      .operation = operation,
      .type = static_cast<linalg::Type>(type - kDataTypes.begin()),
      .n = static_cast<int>(shape.back()),
      .batch = std::accumulate(batch.begin(), batch.end(), Int64{1}, std::multiplies<>())};
  problem.extra_rows = static_cast<int>(shape.last(core_rank(first)).front()) - problem.n;

  const auto options = read_options(operation, problem.type, [&](std::string_view name) {
    const auto value = attributes.get<std::int32_t>(name);
    return value.has_value() ? std::optional(*value) : std::nullopt;
  });
  if (!options) return options.error();
  problem.options = *options;
  if (!info(operation).has_columns()) return problem;

  const auto sides = dimensions(last_operand);
  problem.columns = sides.size() < 2 ? 0 : sides.last(2)[column_axis(problem)];
  if (problem.columns < 1) {
    return error("needs at least one right-hand side, got ", describe(last_operand));
  }
  return problem;
}

std::size_t count(const std::array<Item, 3>& items) {
  return static_cast<std::size_t>(std::ranges::find(items, Item::kAbsent) - items.begin());
}

// A last result of bytes, of any shape, is the workspace.
std::optional<AnyBuffer> find_workspace(xla::ffi::RemainingRets results) {
  if (results.empty()) return {};
  auto last = results.get<AnyBuffer>(results.size() - 1);
  if (!last.has_value() || (*last)->element_type() != DataType::U8) return {};
  return **last;
}

void bind_operand(launch::Arguments& arguments, Item item, const void* data) {
  if (item == Item::kMatrix) arguments.a = data;
  if (item == Item::kPivots) arguments.pivots = static_cast<const int*>(data);
  if (item == Item::kColumns) arguments.b = data;
  if (item == Item::kTaus) arguments.taus = data;
}

void bind_result(launch::Arguments& arguments, Item item, void* data) {
  switch (item) {
    case Item::kPivots:
      arguments.result_pivots = static_cast<int*>(data);
      break;
    case Item::kRealScalar:
    case Item::kValues:
      arguments.result_real = data;
      break;
    case Item::kTaus:
    case Item::kRightVectors:
    case Item::kTriangle:
      arguments.second_result = data;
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
  const std::optional<AnyBuffer> workspace = find_workspace(results);
  const std::size_t given_results = results.size() - (workspace ? 1 : 0);
  if (signature.results[result_count - 1] == Item::kStatus && given_results < result_count) {
    --result_count;
  }
  if (operands.size() != operand_count || given_results != result_count) {
    return error("got ", operands.size(), " operands and ", given_results,
                 " results where it needs ", operand_count, " and ", result_count);
  }

  const auto first_operand = operands.get<AnyBuffer>(0);
  const auto last_operand = operands.get<AnyBuffer>(operand_count - 1);
  if (!first_operand.has_value() || !last_operand.has_value())
    return error("needs arrays as operands");
  auto problem = read_problem(operation, *first_operand, *last_operand, attributes);
  if (!problem) return problem.error();
  const auto shape = dimensions(*first_operand);
  const auto batch = shape.first(shape.size() - core_rank(signature.operands[0]));

  LinalgCall call{.problem = *problem, .is_isolated = attributes.contains("isolated")};
  if (workspace) {
    call.workspace = workspace->untyped_data();
    call.problem.workspace_bytes = static_cast<Int64>(workspace->size_bytes());
  }
  for (std::size_t i = 0; i < operand_count; ++i) {
    const auto buffer = operands.get<AnyBuffer>(i);
    if (!buffer.has_value()) return error("needs arrays as operands");
    const Status fits = check(*buffer, signature.operands[i], *problem, batch);
    if (!fits) return fits.error();
    call.buffers[i] = locate(*buffer, false);
  }
  for (std::size_t i = 0; i < result_count; ++i) {
    auto buffer = results.get<AnyBuffer>(i);
    if (!buffer.has_value()) return error("needs arrays as results");
    const Status fits = check(**buffer, signature.results[i], *problem, batch);
    if (!fits) return fits.error();
    call.buffers[signature.operands.size() + i] = locate(**buffer, true);
  }
  return call;
}

launch::Arguments LinalgCall::arguments() const {
  launch::Arguments arguments{};
  arguments.batch = problem.batch;
  arguments.columns = problem.columns;
  arguments.slices = 1;
  arguments.workspace = workspace;
  const linalg::OperationInfo& signature = info(problem.operation);
  for (std::size_t i = 0; i < count(signature.operands); ++i) {
    bind_operand(arguments, signature.operands[i], buffers[i].data);
  }
  for (std::size_t i = 0; i < count(signature.results); ++i) {
    bind_result(arguments, signature.results[i], buffers[signature.operands.size() + i].data);
  }
  return arguments;
}

}  // namespace shoal::ffi
