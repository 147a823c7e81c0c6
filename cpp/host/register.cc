#include <cstdio>
#include <exception>

#include "common/shared_library.h"
#include "ffi/targets.h"
#include "pjrt/plugin.h"
#include "shoal/pjrt.h"

namespace shoal {
namespace {

// Where pip has put a file at PACKAGE/FOLDER/FILE, the vendors' packages are beside PACKAGE.
void look_for_packages_beside(const std::filesystem::path& file, std::string_view package) {
  const std::filesystem::path folder = file.parent_path().parent_path();
  if (folder.filename() == package) add_package_folder(folder.parent_path());
}

Status register_handlers(const void* api, const char* platform) {
  const auto targets = ffi::gpu_targets(platform == nullptr ? "" : platform);
  if (!targets) return targets.error();
  const auto plugin = pjrt::Plugin::open(api);
  if (!plugin) return plugin.error();
  look_for_packages_beside(plugin->file(), "jax_plugins");
  look_for_packages_beside(file_holding(reinterpret_cast<const void*>(&register_handlers)),
                           "shoal");
  for (const ffi::Target& target : *targets) {
    Status done =
        plugin->register_custom_call({.name = target.name,
                                      .initialize = reinterpret_cast<void*>(target.initialize),
                                      .execute = reinterpret_cast<void*>(target.execute)});
    if (!done) return done;
  }
  return {};
}

}  // namespace
}  // namespace shoal

[[gnu::visibility("default")]] int shoal_register_handlers(const PJRT_Api* api,
                                                           const char* platform, char* error,
                                                           size_t error_size) {
  const auto fail = [&](const char* reason) {
    if (error != nullptr) static_cast<void>(std::snprintf(error, error_size, "%s", reason));
    return 1;
  };
  try {
    const shoal::Status status = shoal::register_handlers(api, platform);
    return status ? 0 : fail(status.error().message.c_str());
  } catch (const std::exception& exception) {
    return fail(exception.what());
  }
}
