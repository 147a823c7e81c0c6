#include "pjrt/plugin.h"
#include "python/bindings.h"
#include "xla/ffi/api/c_api.h"

namespace shoal::python {
namespace {

using pjrt::Plugin;

Plugin open(const nb::capsule& api) {
  if (api.name() == nullptr || api.name() != std::string_view("pjrt_c_api")) {
    throw std::invalid_argument("a plugin's capsule must be named \"pjrt_c_api\"");
  }
  return value_or_raise(Plugin::open(api.data()));
}

void register_custom_call(const Plugin& self, std::string_view name, const nb::dict& stages,
                          bool is_typed, std::uint32_t traits) {
  const auto stage = [&](const char* key) {
    return stages.contains(key) ? nb::cast<nb::capsule>(stages[key]).data() : nullptr;
  };
  value_or_raise(self.register_custom_call({.name = name,
                                            .is_typed = is_typed,
                                            .instantiate = stage("instantiate"),
                                            .prepare = stage("prepare"),
                                            .initialize = stage("initialize"),
                                            .execute = stage("execute"),
                                            .traits = traits}));
}

std::int64_t register_type(const Plugin& self, std::string_view name, const nb::capsule& type_id,
                           const nb::capsule& type_info) {
  std::int64_t& id = static_cast<XLA_FFI_TypeId*>(type_id.data())->type_id;
  const auto* info = static_cast<const XLA_FFI_TypeInfo*>(type_info.data());
  id = value_or_raise(self.register_type(name, id, info->deleter));
  return id;
}

nb::list extensions(const Plugin& self) {
  nb::list list;
  for (const pjrt::abi::Extension* node : self.extensions()) {
    list.append(nb::make_tuple(pjrt::extension_name(node->type), node->type, node->size));
  }
  return list;
}

}  // namespace

void define_pjrt(const nb::module_& module) {
  nb::class_<Plugin>(module, "Plugin")
      .def_static("open", open)
      .def_prop_ro(
          "version",
          [](const Plugin& self) { return std::pair(self.version().major, self.version().minor); })
      .def_prop_ro("file", &Plugin::file)
      .def("extensions", extensions)
      .def("register_custom_call", register_custom_call)
      .def("register_type", register_type);
}

}  // namespace shoal::python
