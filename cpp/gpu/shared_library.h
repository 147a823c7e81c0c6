// Vendor libraries are opened at run time, so that one build serves machines with any or none.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "common/result.h"

namespace shoal::gpu {

// Never closed: kernels and contexts outlive every object that could own it.
class SharedLibrary {
 public:
  // `name` is a path, or a file name for the system's search.
  static Result<SharedLibrary> open(const std::string& name);
  // Succeeds only if the process has the library already.
  static Result<SharedLibrary> find_loaded(const std::string& name);

  // Sets `function`, or notes that the library lacks it.
  template <class Function>
  void bind(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(symbol(name));
  }

  // Whether every function was there.
  Status check_bindings() const;

  // The file that holds the function `name`.
  std::filesystem::path file_of(const char* name);

 private:
  SharedLibrary(void* handle, std::string name) : handle_(handle), name_(std::move(name)) {}
  static Result<SharedLibrary> open(const std::string& name, int flags);
  void* symbol(const char* name);

  void* handle_;
  std::string name_;
  std::string missing_;
};

// Folders in which the host keeps packages that may hold vendor libraries.
void set_package_folders(std::vector<std::filesystem::path> folders);
std::vector<std::filesystem::path> package_folders();

}  // namespace shoal::gpu
