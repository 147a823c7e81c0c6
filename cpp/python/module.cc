// shoal._native. Its types are in _native.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "cpu/isa.h"
#include "ffi/targets.h"
#include "gpu/shared_library.h"
#include "linalg/gpu_plan.h"

namespace shoal {
namespace {

namespace nb = nanobind;
using nb::literals::operator""_a;

template <class T>
T value_or_raise(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return std::move(*result);
}

// For calls that may run the compiler.
template <class Call>
auto without_gil(Call call) {
  const nb::gil_scoped_release released;
  return value_or_raise(call());
}

template <class Table>
const auto& find_by_name(const Table& table, std::string_view name) {
  const auto* row = std::ranges::find(table, name, &Table::value_type::name);
  if (row == table.end()) throw std::invalid_argument(concatenate("unknown name: ", name));
  return *row;
}

nb::bytes to_bytes(const std::string& data) { return nb::bytes(data.data(), data.size()); }

nb::list targets() {
  nb::list list;
  for (const ffi::Target& target : ffi::targets()) {
    nb::dict stages;
    stages["execute"] = nb::capsule(reinterpret_cast<void*>(target.execute));
    if (target.initialize != nullptr) {
      stages["initialize"] = nb::capsule(reinterpret_cast<void*>(target.initialize));
    }
    list.append(nb::make_tuple(target.name, target.platform, stages));
  }
  return list;
}

void define_cpu(nb::module_& module) {
  module.def("active_isa", [] { return cpu::name(value_or_raise(cpu::active_isa())); });
  module.def("supported_isas", [] {
    std::vector<std::string_view> names;
    std::ranges::transform(cpu::supported_isas(), std::back_inserter(names), cpu::name);
    return names;
  });
}

void define_gpu_runtime(nb::module_& module) {
  nb::class_<gpu::Device>(module, "Device")
      .def(nb::init<std::string, int, int>(), "architecture"_a, "wave_width"_a, "multiprocessors"_a)
      .def_ro("architecture", &gpu::Device::architecture)
      .def_ro("wave_width", &gpu::Device::wave_width)
      .def_ro("multiprocessors", &gpu::Device::multiprocessors);

  module.def("set_package_folders", gpu::set_package_folders);
  module.def("cuda_device",
             [](int ordinal) { return *value_or_raise(gpu::Runtime::cuda().device(ordinal)); });
  module.def("cuda_compile_log", [](const std::string& text, const std::string& architecture) {
    return without_gil([&] { return gpu::Runtime::cuda().compile(text, architecture); }).log;
  });
  module.def("cuda_binary", [](const std::string& text, const std::string& architecture) {
    return to_bytes(*without_gil([&] { return gpu::Runtime::cuda().binary(text, architecture); }));
  });
  // Each parameter is given as its bytes.
  module.def("cuda_launch", [](const linalg::GpuPlan& plan, int ordinal, std::uintptr_t stream,
                               const nb::bytes& parameter) {
    gpu::Runtime& runtime = gpu::Runtime::cuda();
    const gpu::LoadedKernel* kernel =
        without_gil([&] { return runtime.load(plan.source, ordinal); });
    std::array<void*, 1> parameters = {const_cast<void*>(parameter.data())};
    value_or_raise(runtime.launch(*kernel, plan.grid, std::bit_cast<void*>(stream), parameters));
  });
}

linalg::GpuPlan plan(const gpu::Device& device, std::string_view operation, std::string_view dtype,
                     int n, Int64 batch, Int64 columns,
                     const std::map<std::string, int, std::less<>>& attributes,
                     std::optional<std::pair<int, int>> lanes_and_panel) {
  if (n < 1 || n > linalg::kLargestSize || batch < 1 || columns < 1) {
    throw std::invalid_argument("no kernel has these sizes");
  }
  linalg::Problem problem{.operation = find_by_name(linalg::kOperations, operation).operation,
                          .type = find_by_name(linalg::kTypes, dtype).type,
                          .n = n,
                          .batch = batch,
                          .columns = columns};
  problem.options =
      value_or_raise(read_options(problem.operation, problem.type, [&](std::string_view name) {
        const auto found = attributes.find(name);
        return std::optional(found == attributes.end() ? 0 : found->second);
      }));
  const linalg::Tuning tuning = lanes_and_panel ? linalg::Tuning{.lanes = lanes_and_panel->first,
                                                                 .panel = lanes_and_panel->second}
                                                : linalg::choose_tuning(problem, device);
  return value_or_raise(linalg::plan_for_gpu(problem, device, tuning));
}

void define_linalg(nb::module_& module) {
  module.attr("LARGEST_SIZE") = linalg::kLargestSize;
  module.def("attributes_of", [](std::string_view operation) {
    const auto& names = find_by_name(linalg::kOperations, operation).attributes;
    return std::vector(names.begin(), std::ranges::find(names, ""));
  });
  nb::class_<linalg::GpuPlan>(module, "GpuPlan")
      .def_prop_ro("name", [](const linalg::GpuPlan& self) { return self.source.name; })
      .def_prop_ro("text", [](const linalg::GpuPlan& self) { return self.source.text; })
      .def_prop_ro("blocks", [](const linalg::GpuPlan& self) { return self.grid.blocks; })
      .def_prop_ro("threads", [](const linalg::GpuPlan& self) { return self.grid.threads; })
      .def_ro("slices", &linalg::GpuPlan::slices);
  module.def("plan_for_gpu", plan, "device"_a, "operation"_a, "dtype"_a, "n"_a, "batch"_a,
             "columns"_a = 1, "attributes"_a = nb::dict(), "lanes_and_panel"_a = nb::none());
}

}  // namespace
}  // namespace shoal

NB_MODULE(_native, module) {
  module.def("targets", shoal::targets);
  shoal::define_cpu(module);
  shoal::define_gpu_runtime(module);
  shoal::define_linalg(module);
}
