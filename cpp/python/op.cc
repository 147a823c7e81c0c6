#include <nanobind/stl/variant.h>

#include <bit>

#include "python/bindings.h"
#include "runtime/program/run.h"

namespace shoal::python {
namespace {

using nb::literals::operator""_a;
using Extents = std::array<unsigned, 3>;

void make_cpu_code(op::CpuCode* self, std::uintptr_t address, Int64 item_cost, Int64 item_grain,
                   Int64 parts) {
  new (self) op::CpuCode{.run = std::bit_cast<decltype(op::CpuCode::run)>(address),
                         .item_cost = item_cost,
                         .item_grain = item_grain,
                         .parts = parts};
}

void make_gpu_code(op::GpuCode* self, const std::map<std::string, nb::bytes>& binaries,
                   std::string entry, std::vector<std::size_t> parameter_offsets, Extents grid,
                   Extents block, Int64 items_per_grid, unsigned shared_bytes) {
  new (self) op::GpuCode{.binaries = {},
                         .entry = std::move(entry),
                         .parameter_offsets = std::move(parameter_offsets),
                         .grid = {.blocks = grid[0],
                                  .threads = static_cast<int>(block[0]),
                                  .blocks_y = grid[1],
                                  .blocks_z = grid[2],
                                  .threads_y = block[1],
                                  .threads_z = block[2]},
                         .items_per_grid = items_per_grid,
                         .shared_bytes = shared_bytes};
  for (const auto& [architecture, code] : binaries) self->binaries[architecture] = as_view(code);
}

// On one of XLA's threads.
Result<Int64> build_in_python(std::string_view recipe) {
  if (!nb::is_alive()) return error("Python is exiting, and the kernel has not been compiled");
  const nb::gil_scoped_acquire gil;
  try {
    return nb::cast<Int64>(nb::module_::import_("shoal.kernels._recipe").attr("build")(recipe));
  } catch (const nb::python_error& failure) {
    return error(nb::str(failure.value()).c_str());
  }
}

// As a handler does it, but with no arrays: for a driver that only records.
void dry_run(gpu::Runtime& runtime, int ordinal, Int64 key, std::int64_t count) {
  const op::Program& program = *value_or_raise(op::find_program(key));
  op::Parameters parameters(program, {&count, 1}, "");
  value_or_raise(op::run_on_gpu(runtime, ordinal, nullptr, program, parameters));
}

}  // namespace

void define_op(nb::module_& module) {
  op::set_builder(build_in_python);
  nb::class_<op::CpuCode>(module, "CpuCode")
      .def("__init__", make_cpu_code, "address"_a, "item_cost"_a, "item_grain"_a, "parts"_a = 0);
  nb::class_<op::GpuCode>(module, "GpuCode")
      .def("__init__", make_gpu_code, "binaries"_a, "entry"_a, "parameter_offsets"_a, "grid"_a,
           "block"_a, "items_per_grid"_a, "shared_bytes"_a);
  module.def("has_program", [](Int64 key) { return static_cast<bool>(op::find_program(key)); });
  module.def("add_program",
             [](Int64 key, std::string name, std::vector<Int64> bytes, std::size_t batch_rank,
                bool needs_strides, decltype(op::Program::code) code, Int64 workspace_bytes,
                std::vector<std::size_t> updated) {
               op::add_program(key, {std::move(name), std::move(bytes), batch_rank, needs_strides,
                                     std::move(code), workspace_bytes, std::move(updated)});
             });
  module.def("dry_run_program", dry_run);
}

}  // namespace shoal::python
