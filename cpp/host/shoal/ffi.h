// For a library of XLA FFI handlers that `shoal.kernels.Ffi` loads.
#pragma once

#include "xla/ffi/api/ffi.h"

// Defines a handler that the library exports even if it hides its other symbols. Takes the same
// arguments as XLA_FFI_DEFINE_HANDLER_SYMBOL.
#define SHOAL_FFI_HANDLER(symbol, ...)                                                 \
  extern "C" [[gnu::visibility("default")]] XLA_FFI_Error* symbol(XLA_FFI_CallFrame*); \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(symbol, __VA_ARGS__)

// Exports the type of a handler's state, which needs a member `static xla::ffi::TypeId id`. Each
// platform numbers its own types, so each needs a C++ type of its own.
#define SHOAL_FFI_STATE(symbol, Type)                                                         \
  extern "C" [[gnu::visibility("default")]] void symbol(const void** id, const void** info) { \
    static constexpr auto kInfo = ::xla::ffi::MakeTypeInfo<Type>();                           \
    *id = &Type::id;                                                                          \
    *info = &kInfo;                                                                           \
  }                                                                                           \
  static_assert(true)
