#include "gpu/shared_library.h"

#include <dlfcn.h>

#include <mutex>

namespace shoal::gpu {
namespace {

struct PackageFolders {
  std::mutex mutex;
  std::vector<std::filesystem::path> folders;
};

PackageFolders& shared_package_folders() {
  static auto* const instance = new PackageFolders;
  return *instance;
}

}  // namespace

Result<SharedLibrary> SharedLibrary::open(const std::string& name, int flags) {
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | flags);
  if (handle != nullptr) return SharedLibrary(handle, name);
  const char* reason = dlerror();
  return reason == nullptr ? error(name, " is not loaded") : error(reason);
}

Result<SharedLibrary> SharedLibrary::open(const std::string& name) { return open(name, 0); }

Result<SharedLibrary> SharedLibrary::find_loaded(const std::string& name) {
  return open(name, RTLD_NOLOAD);
}

void* SharedLibrary::symbol(const char* name) {
  void* address = dlsym(handle_, name);
  if (address == nullptr && missing_.empty()) missing_ = name;
  return address;
}

Status SharedLibrary::check_bindings() const {
  if (missing_.empty()) return {};
  return error(name_, " has no function ", missing_);
}

std::filesystem::path SharedLibrary::file_of(const char* name) {
  Dl_info found{};
  return dladdr(symbol(name), &found) == 0 ? name_ : found.dli_fname;
}

void set_package_folders(std::vector<std::filesystem::path> folders) {
  PackageFolders& shared = shared_package_folders();
  const std::scoped_lock lock(shared.mutex);
  shared.folders = std::move(folders);
}

std::vector<std::filesystem::path> package_folders() {
  PackageFolders& shared = shared_package_folders();
  const std::scoped_lock lock(shared.mutex);
  return shared.folders;
}

}  // namespace shoal::gpu
