#include "pjrt/plugin.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "common/shared_library.h"

namespace shoal::pjrt {
namespace {

// That of jaxlib 0.10.2. Older plugins lay out a type's registration differently at the same size,
// and may accept a handler of our FFI version only to drop it.
constexpr int kMajorVersion = 0;
constexpr int kOldestMinorVersion = 112;

// In the order of PJRT_Extension_Type.
constexpr std::array kExtensionNames = {"Gpu_Custom_Call",
                                        "Profiler",
                                        "Custom_Partitioner",
                                        "Stream",
                                        "Layouts",
                                        "FFI",
                                        "MemoryDescriptions",
                                        "Triton",
                                        "RawBuffer",
                                        "PhaseCompile",
                                        "Example",
                                        "Unknown",
                                        "CrossHostTransfers",
                                        "ExecutableMetadata",
                                        "Callback",
                                        "HostAllocator",
                                        "TpuTopology",
                                        "TpuExecutable",
                                        "Megascale",
                                        "Shardings",
                                        "AbiVersion",
                                        "Collectives",
                                        "MultiSlice",
                                        "HostMemoryAllocator",
                                        "XlaTransform"};

// Reads "Unexpected NAME size: expected 64, got 0". Gives 0 for any other complaint.
std::size_t required_size(std::string_view complaint, std::string_view name) {
  const std::string prefix = concatenate(name, " size: expected ");
  std::size_t size = 0;
  if (const std::size_t start = complaint.find(prefix); start != std::string_view::npos) {
    const std::string digits(complaint.substr(start + prefix.size()));
    std::from_chars(digits.data(), digits.data() + digits.size(), size);
  }
  return size;
}

}  // namespace

std::string extension_name(int type) {
  const auto index = static_cast<std::size_t>(type);
  return index < kExtensionNames.size() ? kExtensionNames[index] : concatenate("type ", type);
}

Result<Plugin> Plugin::open(const void* api) {
  if (api == nullptr) return error("the PJRT_Api pointer is null");
  Plugin plugin(static_cast<const abi::Api*>(api));
  const abi::Api& table = *plugin.api_;
  if (table.size < sizeof(abi::Api)) {
    return error("the PJRT_Api has ", table.size,
                 " bytes, too few for one. Pass what the plugin's ", "GetPjrtApi returns");
  }
  if (table.version.major != kMajorVersion || table.version.minor < kOldestMinorVersion) {
    return error("the plugin has PJRT version ", table.version.major, ".", table.version.minor,
                 ", and Shoal knows ", kMajorVersion, ".", kOldestMinorVersion,
                 " (that of JAX 0.10.2) and its later minor versions");
  }
  if (table.destroy_error == nullptr || table.error_message == nullptr) {
    return error("the plugin has no functions to read its errors with");
  }
  for (const abi::Extension* node = table.extensions; node != nullptr; node = node->next) {
    if (node->size < sizeof(abi::Extension)) {
      return error("the plugin has an extension of ", node->size, " bytes, too few for one");
    }
    if (std::ranges::count(plugin.extensions_, node) > 0) {
      return error("the plugin's chain of extensions loops");
    }
    plugin.extensions_.push_back(node);
  }
  return plugin;
}

std::filesystem::path Plugin::file() const {
  return file_holding(reinterpret_cast<const void*>(api_->error_message));
}

template <class Arguments>
Result<const abi::ExtensionFor<Arguments>*> Plugin::find() const {
  const std::string name = extension_name(Arguments::kExtension);
  if (extensions_.empty()) return error("the plugin has no extensions, and ", name, " is needed");
  const auto node = std::ranges::find(extensions_, Arguments::kExtension, &abi::Extension::type);
  if (node == extensions_.end()) return error("the plugin has no ", name, " extension");

  const auto unknown = [&](const auto&... finding) {
    return error("the plugin's ", name,
                 " extension has a layout that Shoal does not know: ", finding...,
                 ". A newer Shoal may know it");
  };
  const auto* extension = reinterpret_cast<const abi::ExtensionFor<Arguments>*>(*node);
  if ((*node)->size < sizeof(*extension)) return unknown("it has only ", (*node)->size, " bytes");
  if (extension->call == nullptr) return unknown("it has no function");

  // An extension has no version. But given too short arguments, it says which it expects.
  Arguments probe;
  const std::size_t offered = std::exchange(probe.size, 0);
  const Status answer = take(extension->call(&probe));
  if (answer) return unknown("it does not check the size of its arguments");
  const std::size_t required = required_size(answer.error().message, Arguments::kName);
  if (required < Arguments::kOldestSize || required > offered) {
    return unknown("it answers \"", answer.error().message, "\"");
  }
  return extension;
}

Status Plugin::register_custom_call(const CustomCall& call) const {
  if (call.execute == nullptr) return error("a custom call needs an execute stage");
  const bool has_stages =
      call.instantiate != nullptr || call.prepare != nullptr || call.initialize != nullptr;
  if (!call.is_typed && (has_stages || call.traits != 0)) {
    return error("an untyped custom call can have neither traits nor other stages than execute");
  }
  const auto extension = find<abi::CustomCallArguments>();
  if (!extension) return extension.error();
  const bool takes_traits =
      (*extension)->base.size > offsetof(abi::CustomCallExtension, takes_traits) &&
      reinterpret_cast<const abi::CustomCallExtension*>(*extension)->takes_traits;
  if (call.traits != 0 && !takes_traits) {
    return error("the plugin takes no traits at registration. Declare them in the handler instead");
  }
  abi::CustomCallArguments arguments{.name = call.name.data(),
                                     .name_size = call.name.size(),
                                     .api_version = call.is_typed ? 1 : 0,
                                     .instantiate = call.instantiate,
                                     .prepare = call.prepare,
                                     .initialize = call.initialize,
                                     .execute = call.execute,
                                     .traits = call.traits};
  return take((*extension)->call(&arguments));
}

Result<std::int64_t> Plugin::register_type(std::string_view name, std::int64_t id,
                                           void (*deleter)(void*)) const {
  const auto extension = find<abi::TypeArguments>();
  if (!extension) return extension.error();
  abi::TypeInfo info{.deleter = deleter};
  abi::TypeArguments arguments{
      .name = name.data(), .name_size = name.size(), .id = id, .info = &info};
  if (const Status done = take((*extension)->call(&arguments)); !done) return done.error();
  return arguments.id;
}

Status Plugin::take(abi::Error* failure) const {
  if (failure == nullptr) return {};
  abi::ErrorMessageArguments reading{.error = failure};
  api_->error_message(&reading);
  Error result{std::string(reading.message, reading.message_size)};
  abi::DestroyErrorArguments destroying{.error = failure};
  api_->destroy_error(&destroying);
  return result;
}

}  // namespace shoal::pjrt
