#include <bit>

#include "common/shared_library.h"
#include "linalg/gpu/plan.h"
#include "python/bindings.h"
#include "python/gil.h"
#include "runtime/gpu/disk_cache.h"
#include "runtime/gpu/exit_gate.h"
#include "runtime/gpu/kernel_headers.h"
#include "runtime/gpu/runtime.h"

namespace shoal::python {
namespace {

using gpu::Runtime;
using nb::literals::operator""_a;

template <class Part>
auto library_of(Result<const Part*> part) {
  const gpu::Library library = value_or_raise(std::move(part))->library();
  return std::pair(library.title, library.file);
}

using Texts = std::map<std::string, std::string>;

std::vector<gpu::Header> as_headers(const Texts& texts) {
  std::vector<gpu::Header> headers;
  for (const auto& [name, text] : texts) headers.push_back({name.c_str(), text.c_str()});
  return headers;
}

nb::bytes binary(Runtime& self, const std::string& text, const std::string& architecture,
                 const Texts& headers) {
  return as_bytes(
      *without_gil([&] { return self.binary(text, architecture, as_headers(headers)); }));
}

std::string compile_log(const Runtime& self, const std::string& text,
                        const std::string& architecture, const Texts& headers) {
  return without_gil([&] { return self.compile(text, architecture, as_headers(headers)); }).log;
}

void launch(Runtime& self, const linalg::GpuPlan& plan, int ordinal, std::uintptr_t stream,
            const nb::bytes& parameter) {
  const gpu::LoadedKernel* kernel = without_gil([&] { return self.load(plan.source, ordinal); });
  std::array<void*, 1> parameters = {const_cast<void*>(parameter.data())};
  value_or_raise(self.launch(*kernel, plan.grid, std::bit_cast<void*>(stream), parameters));
}

void define_runtime(nb::module_& module) {
  nb::class_<gpu::Device>(module, "Device")
      .def(nb::init<std::string, int, int, int>(), "architecture"_a, "wave_width"_a,
           "multiprocessors"_a, "shared_bytes"_a = gpu::kLeastSharedBytes)
      .def_ro("architecture", &gpu::Device::architecture)
      .def_ro("wave_width", &gpu::Device::wave_width)
      .def_ro("multiprocessors", &gpu::Device::multiprocessors)
      .def_ro("shared_bytes", &gpu::Device::shared_bytes);
  module.attr("LEAST_SHARED_BYTES") = gpu::kLeastSharedBytes;

  nb::class_<Runtime>(module, "Runtime", nb::never_destruct())
      .def("driver", [](const Runtime& self) { return library_of(self.vendor().driver()); })
      .def(
          "compiler",
          [](const Runtime& self, const std::string& architecture) {
            return library_of(self.vendor().compiler(architecture));
          },
          "architecture"_a = "")
      .def("impersonate",
           [](Runtime& self, int ordinal, const gpu::Device& older) {
             value_or_raise(self.impersonate(ordinal, older));
           })
      .def("device",
           [](Runtime& self, int ordinal) { return *value_or_raise(self.device(ordinal)); })
      .def("owner_of",
           [](const Runtime& self, std::uintptr_t pointer) {
             const gpu::Driver* driver = value_or_raise(self.vendor().driver());
             return value_or_raise(driver->owner_of(std::bit_cast<const void*>(pointer)));
           })
      .def("compile_log", compile_log, "text"_a, "architecture"_a, "headers"_a = nb::dict())
      .def("binary", binary, "text"_a, "architecture"_a, "headers"_a = nb::dict())
      .def("launch", launch);
  module.attr("CUDA") = nb::cast(Runtime::cuda(), nb::rv_policy::reference);
  module.attr("ROCM") = nb::cast(Runtime::rocm(), nb::rv_policy::reference);
  module.attr("HEADERS_DIGEST") = gpu::kernel_headers_digest();
  module.def("add_package_folder", add_package_folder);
}

void define_cache(const nb::module_& module) {
  using gpu::DiskCache;
  nb::class_<DiskCache>(module, "DiskCache")
      .def_static("from_environment", [] { return value_or_raise(DiskCache::from_environment()); })
      .def_prop_ro("folder", &DiskCache::folder)
      .def_prop_ro("capacity", &DiskCache::capacity)
      .def("is_private", &DiskCache::is_private)
      .def("read",
           [](const DiskCache& self, std::string_view key) {
             const auto value = self.read(key);
             return value ? std::optional(as_bytes(*value)) : std::nullopt;
           })
      .def("write", [](const DiskCache& self, std::string_view key,
                       const nb::bytes& value) { self.write(key, as_view(value)); })
      .def("shrink_to", &DiskCache::shrink_to)
      .def("entry_sizes", [](const DiskCache& self) {
        nb::list sizes;
        for (const DiskCache::Entry& entry : self.entries()) sizes.append(entry.bytes);
        return sizes;
      });
}

}  // namespace

void define_gpu(nb::module_& module) {
  // Last of all, since Python's own exit handlers may still need kernels.
  Py_AtExit(gpu::close_exit_gate);
  define_runtime(module);
  define_cache(module);
}

}  // namespace shoal::python
