// What all of Shoal's handlers share.
#pragma once

#include <span>
#include <utility>

#include "runtime/cpu/pool.h"
#include "runtime/gpu/queue.h"
#include "xla/ffi/api/ffi.h"

namespace shoal::ffi {

// XLA takes a bare function, so each handler needs one of its own.
template <auto kMake, auto... kArguments>
XLA_FFI_Error* entry_point(XLA_FFI_CallFrame* frame) {
  static const xla::ffi::Ffi* const handler = kMake(kArguments...);
  return handler->Call(frame);
}

inline std::span<const std::int64_t> dimensions(const xla::ffi::AnyBuffer& buffer) {
  return {buffer.dimensions().begin(), buffer.dimensions().size()};
}

// Valid as long as `pool` is.
inline cpu::Pool workers_of(xla::ffi::ThreadPool& pool) {
  return {.threads = static_cast<int>(pool.num_threads()),
          .schedule = [&pool](cpu::Task task) { pool.Schedule(std::move(task)); }};
}

// Likewise as long as `allocator` is.
inline std::function<void*(Int64)> memory_of(xla::ffi::ScratchAllocator& allocator) {
  return [&allocator](Int64 bytes) {
    return allocator.Allocate(static_cast<std::size_t>(bytes), kChunkBytes).value_or(nullptr);
  };
}

inline Buffer locate(const xla::ffi::AnyBuffer& buffer, bool is_result) {
  return {.data = buffer.untyped_data(),
          .bytes = static_cast<Int64>(buffer.size_bytes()),
          .is_result = is_result};
}

}  // namespace shoal::ffi
