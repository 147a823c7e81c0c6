// Registers handlers and types with a PJRT plugin, through its chain of extensions.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "pjrt/abi.h"

namespace shoal::pjrt {

struct CustomCall {
  std::string_view name;
  bool is_typed = true;  // an FFI handler, and not a function of the older, untyped interface
  void* instantiate = nullptr;
  void* prepare = nullptr;
  void* initialize = nullptr;
  void* execute = nullptr;
  std::uint32_t traits = 0;  // XLA_FFI_Handler_TraitsBits
};

// A readable name for a type of extension.
std::string extension_name(int type);

class Plugin {
 public:
  // `api` is what the plugin's GetPjrtApi returned. It must outlive the result.
  static Result<Plugin> open(const void* api);

  const abi::Version& version() const { return api_->version; }
  const std::vector<const abi::Extension*>& extensions() const { return extensions_; }
  std::filesystem::path file() const;

  Status register_custom_call(const CustomCall& call) const;

  // Returns the type's id in this plugin, which is `id` unless that is 0.
  Result<std::int64_t> register_type(std::string_view name, std::int64_t id,
                                     void (*deleter)(void*)) const;

 private:
  explicit Plugin(const abi::Api* api) : api_(api) {}

  template <class Arguments>
  Result<const abi::ExtensionFor<Arguments>*> find() const;

  // Frees the error.
  Status take(abi::Error* failure) const;

  const abi::Api* api_;
  std::vector<const abi::Extension*> extensions_;
};

}  // namespace shoal::pjrt
