// Lays out one call of a program as shoal/launch/op_call.h reads it.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <string_view>

#include "runtime/program/program.h"

namespace shoal::op {

using Extents = std::span<const std::int64_t>;

class Parameters {
 public:
  // `batch` must outlive this.
  Parameters(const Program& program, Extents batch, std::string_view attributes);

  // Where an array's batch differs from the call's, its items are all alike along that dimension:
  // a shared operand or a sum has one copy for each shard that there may be. False if it has
  // other items than the program takes.
  [[nodiscard]] bool set_shape(std::size_t index, Extents dimensions, Int64 bytes);
  void set_data(std::size_t index, void* data) { words_[1 + index] = std::bit_cast<Int64>(data); }

  Int64 count() const { return words_.front(); }
  void* at(std::size_t offset) { return reinterpret_cast<char*>(words_.data()) + offset; }

 private:
  const Program& program_;
  Extents batch_;
  // Allocating would take as long as the rest of a small call.
  std::array<Int64, 64> buffer_;
  std::pmr::monotonic_buffer_resource memory_{buffer_.data(), sizeof(buffer_)};
  std::pmr::vector<Int64> words_{&memory_};
};

}  // namespace shoal::op
