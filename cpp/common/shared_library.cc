#include "common/shared_library.h"

#include <dlfcn.h>

#include <algorithm>
#include <mutex>

namespace shoal {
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

Result<SharedLibrary> SharedLibrary::find(const std::string& stem, int oldest_major,
                                          int newest_major,
                                          std::span<const std::filesystem::path> folders) {
  std::vector<std::string> names;
  for (int major = newest_major; major >= oldest_major; --major) {
    names.push_back(concatenate(stem, ".so.", major));
  }
  for (const std::string& name : names) {
    if (auto loaded = open(name, RTLD_NOLOAD)) return loaded;
  }
  // A file that is there but does not load explains more than one that is not.
  std::string reason;
  for (const std::filesystem::path& folder : folders) {
    for (const std::string& name : names) {
      auto library = open(folder / name);
      if (library) return library;
      const std::string absent = (folder / name).string() + ": cannot open";
      if (reason.empty() && !library.error().message.starts_with(absent)) {
        reason = library.error().message;
      }
    }
  }
  if (!reason.empty()) return error(reason);
  return error("no ", names.back(), names.size() > 1 ? " or later" : "", " was found");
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
  return file_holding(symbol(name));
}

std::filesystem::path file_holding(const void* address) {
  Dl_info found{};
  if (dladdr(address, &found) == 0) return {};
  std::error_code ignored;
  return std::filesystem::weakly_canonical(found.dli_fname, ignored);
}

void add_package_folder(const std::filesystem::path& folder) {
  PackageFolders& shared = shared_package_folders();
  const std::scoped_lock lock(shared.mutex);
  // A relative one would have code loaded from wherever the process happens to be.
  if (folder.is_absolute() && std::ranges::count(shared.folders, folder) == 0) {
    shared.folders.push_back(folder);
  }
}

std::vector<std::filesystem::path> in_packages(std::initializer_list<const char*> paths) {
  PackageFolders& shared = shared_package_folders();
  const std::scoped_lock lock(shared.mutex);
  std::vector<std::filesystem::path> found;
  for (const char* path : paths) {
    for (const std::filesystem::path& folder : shared.folders) found.push_back(folder / path);
  }
  return found;
}

}  // namespace shoal
