// What NVRTC and hipRTC have in common: hipRTC repeats NVRTC's functions under its own prefix.
#pragma once

#include <initializer_list>

#include "common/shared_library.h"
#include "runtime/gpu/vendor.h"

namespace shoal::gpu {

class Rtc {
 public:
  // A pair of functions that copy something out of a compiled program.
  struct Output {
    int (*size)(void* program, std::size_t* size) = nullptr;
    int (*copy)(void* program, char* bytes) = nullptr;
  };

  // `formats` names the forms of binary, such as "CUBIN". The first that is not empty is taken.
  static Result<Rtc> bind(SharedLibrary& library, const std::string& prefix,
                          std::initializer_list<const char*> formats);

  // `title` names the compiler in errors.
  Result<Compilation> compile(const std::string& title, const std::string& source,
                              std::span<const Header> headers,
                              const std::vector<std::string>& options) const;

 private:
  const char* (*error_string_)(int code) = nullptr;
  int (*create_)(void** program, const char* source, const char* name, int header_count,
                 const char* const* headers, const char* const* header_names) = nullptr;
  int (*destroy_)(void** program) = nullptr;
  int (*compile_)(void* program, int option_count, const char* const* options) = nullptr;
  Output log_;
  std::vector<Output> binaries_;
};

}  // namespace shoal::gpu
