// Vendor libraries are opened at run time, so that one build serves machines with any or none.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "common/result.h"

namespace shoal {

// Never closed: kernels and contexts outlive every object that could own it.
class SharedLibrary {
 public:
  // `name` is a path, or a file name for the system's search.
  static Result<SharedLibrary> open(const std::string& name);

  // Stands, among folders, for those that the system searches.
  static constexpr const char* kSystemSearch = "";

  // The newest STEM.so.MAJOR in the range that the process has loaded, or else that is in the first
  // folder with one.
  static Result<SharedLibrary> find(const std::string& stem, int oldest_major, int newest_major,
                                    std::span<const std::filesystem::path> folders);

  // Sets `function`, or notes that the library lacks it.
  template <class Function>
  void bind(Function*& function, const std::string& name) {
    function = reinterpret_cast<Function*>(symbol(name.c_str()));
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

// The program or library in which the address lies, with links resolved. Empty if there is none.
std::filesystem::path file_holding(const void* address);

// Notes a folder of Python packages, some of which may hold vendor libraries.
void add_package_folder(const std::filesystem::path& folder);

// Each of these paths in each such folder.
std::vector<std::filesystem::path> in_packages(std::initializer_list<const char*> paths);

}  // namespace shoal
