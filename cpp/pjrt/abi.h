// The few structures of PJRT's C interface that registration needs, since no package ships their
// headers. They follow xla/pjrt/c/pjrt_c_api.h and its GPU and FFI extensions. Each begins with
// its size, by which a later version can append members.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shoal::pjrt::abi {

struct Error;

struct Extension {
  std::size_t size;
  int type;
  const Extension* next;
};

struct DestroyErrorArguments {
  std::size_t size = sizeof(DestroyErrorArguments);
  const Extension* extensions = nullptr;
  Error* error = nullptr;
};

struct ErrorMessageArguments {
  std::size_t size = sizeof(ErrorMessageArguments);
  const Extension* extensions = nullptr;
  const Error* error = nullptr;
  const char* message = nullptr;  // set by the call, and freed with the error
  std::size_t message_size = 0;
};

struct Version {
  std::size_t size;
  const Extension* extensions;
  int major;
  int minor;
};

// The beginning of PJRT_Api.
struct Api {
  std::size_t size;
  const Extension* extensions;
  Version version;
  void (*destroy_error)(DestroyErrorArguments* arguments);
  void (*error_message)(ErrorMessageArguments* arguments);
};

// An extension whose first member is the function that takes these arguments.
template <class Arguments>
struct ExtensionFor {
  Extension base;
  Error* (*call)(Arguments* arguments);
};

struct CustomCallArguments {
  static constexpr int kExtension = 0;
  static constexpr const char* kName = "PJRT_Gpu_Register_Custom_Call_Args";
  static constexpr std::size_t kOldestSize = 64;  // without `traits`

  std::size_t size = kOldestSize + sizeof(traits);
  const char* name = nullptr;
  std::size_t name_size = 0;
  int api_version = 0;
  void* instantiate = nullptr;
  void* prepare = nullptr;
  void* initialize = nullptr;
  void* execute = nullptr;
  std::uint32_t traits = 0;
};
static_assert(offsetof(CustomCallArguments, traits) == CustomCallArguments::kOldestSize);

struct CustomCallExtension {
  ExtensionFor<CustomCallArguments> oldest;
  bool takes_traits;
};

struct TypeInfo {
  void (*deleter)(void* object) = nullptr;
  void (*serialize)() = nullptr;
  void (*deserialize)() = nullptr;
};

struct TypeArguments {
  static constexpr int kExtension = 5;
  static constexpr const char* kName = "PJRT_FFI_Type_Register_Args";
  static constexpr std::size_t kOldestSize = 48;

  std::size_t size = kOldestSize;
  const Extension* extensions = nullptr;
  const char* name = nullptr;
  std::size_t name_size = 0;
  std::int64_t id = 0;  // 0 has the call choose one
  TypeInfo* info = nullptr;
};
static_assert(sizeof(TypeArguments) == TypeArguments::kOldestSize);

}  // namespace shoal::pjrt::abi
