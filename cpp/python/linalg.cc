#include <nanobind/stl/array.h>
#include <nanobind/stl/variant.h>

#include <algorithm>

#include "linalg/gpu/plan.h"
#include "linalg/gpu/run.h"
#include "linalg/gpu/source.h"
#include "linalg/gpu/team_plan.h"
#include "python/bindings.h"
#include "python/gil.h"

namespace shoal::python {
namespace {

using nb::literals::operator""_a;

template <class Table>
const auto& row_named(const Table& table, std::string_view name) {
  const auto* row = linalg::find_by_name(table, name);
  if (row == nullptr) throw std::invalid_argument(concatenate("unknown name: ", name));
  return *row;
}

using Attributes = std::map<std::string, int, std::less<>>;

// The size of a square matrix, or the rows and the columns of another.
using Size = std::variant<int, std::pair<int, int>>;

// It brings the workspace that `shared_bytes` calls for.
linalg::Problem make_problem(std::string_view name, std::string_view dtype, Size size, Int64 batch,
                             Int64 columns, const Attributes& attributes, int shared_bytes) {
  const linalg::Operation operation = row_named(linalg::kOperations, name).operation;
  const int* side = std::get_if<int>(&size);
  const auto [rows, n] = side != nullptr ? std::pair(*side, *side) : std::get<1>(size);
  if (!has_kernel(operation, rows, n) || batch < 1 || columns < 1 ||
      columns > info(operation).most_columns()) {
    throw std::invalid_argument("no kernel has these sizes");
  }
  linalg::Problem problem{.operation = operation,
                          .type = row_named(linalg::kTypes, dtype).type,
                          .n = n,
                          .batch = batch,
                          .columns = columns,
                          .extra_rows = rows - n};
  problem.options = value_or_raise(read_options(problem, [&](std::string_view name) {
    const auto found = attributes.find(name);
    return std::optional(found == attributes.end() ? 0 : found->second);
  }));
  problem.workspace_bytes = workspace_bytes(problem, shared_bytes);
  return problem;
}

linalg::GpuPlan plan(const gpu::Device& device, std::string_view operation, std::string_view dtype,
                     Size n, Int64 batch, Int64 columns, const Attributes& attributes,
                     std::optional<std::pair<int, int>> lanes_and_panel) {
  const linalg::Problem problem =
      make_problem(operation, dtype, n, batch, columns, attributes, device.shared_bytes);
  const linalg::Tuning tuning = lanes_and_panel ? linalg::Tuning{.lanes = lanes_and_panel->first,
                                                                 .panel = lanes_and_panel->second}
                                                : linalg::choose_tuning(problem, device);
  return value_or_raise(linalg::plan_for_gpu(problem, device, tuning));
}

// A platform that has not been measured gets the benefit of the doubt.
linalg::Dispatch find_dispatch(std::string_view platform, std::string_view operation,
                               std::string_view dtype, Size n, Int64 batch, Int64 columns) {
  if (platform != "cpu" && platform != "cuda") return linalg::Dispatch::kShoal;
  return measured_dispatch(
      platform == "cpu" ? linalg::Platform::kCpu : linalg::Platform::kCuda,
      make_problem(operation, dtype, n, batch, columns, {}, gpu::kLeastSharedBytes));
}

// As a handler's initialize stage does it.
void prepare(gpu::Runtime& runtime, int ordinal, std::string_view operation, std::string_view dtype,
             Size n, Int64 batch, Int64 columns, const Attributes& attributes) {
  const int shared_bytes = value_or_raise(runtime.device(ordinal))->shared_bytes;
  const linalg::Problem problem =
      make_problem(operation, dtype, n, batch, columns, attributes, shared_bytes);
  without_gil([&] { return linalg::prepare_on_gpu(runtime, ordinal, problem); });
}

// As a handler does it, but with no arrays: the kernel sees an empty batch.
void dry_run(gpu::Runtime& runtime, int ordinal, std::string_view operation, std::string_view dtype,
             int n, Int64 batch, Int64 columns, const Attributes& attributes) {
  const int shared_bytes = value_or_raise(runtime.device(ordinal))->shared_bytes;
  const linalg::Problem problem =
      make_problem(operation, dtype, n, batch, columns, attributes, shared_bytes);
  value_or_raise(linalg::run_on_gpu(runtime, ordinal, nullptr, problem, {}));
}

void define_table(const nb::module_& module) {
  using Row = linalg::OperationInfo;
  nb::class_<Row>(module, "Row")
      .def_prop_ro("signature", [](const Row& self) { return self.signature.text(); })
      .def_prop_ro("attributes",
                   [](const Row& self) {
                     return std::vector(self.attributes.begin(),
                                        std::ranges::find(self.attributes, ""));
                   })
      .def_prop_ro("has_columns", &Row::has_columns)
      .def_ro("largest_size", &Row::largest_size)
      .def_prop_ro("is_banded", &Row::is_banded)
      .def_ro("header", &Row::header)
      .def_ro("is_for_teams", &Row::is_for_teams);
  const nb::dict rows;
  for (const Row& row : linalg::kOperations) rows[nb::cast(row.name)] = row;
  module.attr("OPERATIONS") = rows;
  module.attr("LONGEST_BAND") = linalg::kLongestBand;
  module.attr("MOST_OPERANDS") = launch::kMostOperands;
  module.attr("MOST_RESULTS") = launch::kMostResults;
}

}  // namespace

void define_linalg(nb::module_& module) {
  define_table(module);
  module.attr("LARGEST_SIZE") = linalg::kLargestSize;
  module.attr("LARGEST_SMALL_SIZE") = linalg::kLargestSmallSize;
  module.attr("MEASURED_BATCHES") = linalg::kMeasuredBatches;
  module.attr("MEASURED_COLUMNS") = linalg::kMeasuredColumns;
  nb::enum_<linalg::Dispatch>(module, "Dispatch")
      .value("SHOAL", linalg::Dispatch::kShoal)
      .value("JAX_NARROWLY", linalg::Dispatch::kJaxNarrowly)
      .value("JAX", linalg::Dispatch::kJax);
  module.def("measured_dispatch", find_dispatch);
  module.def("workspace_bytes",
             [](std::string_view operation, std::string_view dtype, Size n, Int64 batch,
                Int64 columns, const Attributes& attributes, int shared_bytes) {
               return make_problem(operation, dtype, n, batch, columns, attributes, shared_bytes)
                   .workspace_bytes;
             });
  module.def("spell_operation", [](std::string_view operation, std::string_view dtype, Size n,
                                   Int64 columns, const Attributes& attributes) {
    return linalg::spell_operation(
        make_problem(operation, dtype, n, 1, columns, attributes, gpu::kLeastSharedBytes));
  });
  module.def("scratch_entries", [](std::string_view operation, std::string_view dtype, Size n,
                                   Int64 columns, const Attributes& attributes) {
    const auto [matrices, vectors] = footprint(
        make_problem(operation, dtype, n, 1, columns, attributes, gpu::kLeastSharedBytes));
    return matrices + vectors;
  });
  nb::class_<linalg::GpuPlan>(module, "GpuPlan")
      .def_prop_ro("name", [](const linalg::GpuPlan& self) { return self.source.name; })
      .def_prop_ro("text", [](const linalg::GpuPlan& self) { return self.source.text; })
      .def_prop_ro("blocks", [](const linalg::GpuPlan& self) { return self.grid.blocks; })
      .def_prop_ro("threads", [](const linalg::GpuPlan& self) { return self.grid.threads; })
      .def_prop_ro("shared_bytes",
                   [](const linalg::GpuPlan& self) { return self.source.shared_bytes; })
      .def_ro("slices", &linalg::GpuPlan::slices);
  module.def("plan_for_gpu", plan, "device"_a, "operation"_a, "dtype"_a, "n"_a, "batch"_a,
             "columns"_a = 1, "attributes"_a = nb::dict(), "lanes_and_panel"_a = nb::none());
  module.def("prepare_on_gpu", prepare);
  module.def("dry_run_on_gpu", dry_run, "runtime"_a, "ordinal"_a, "operation"_a, "dtype"_a, "n"_a,
             "batch"_a, "columns"_a = 1, "attributes"_a = nb::dict());
}

}  // namespace shoal::python
