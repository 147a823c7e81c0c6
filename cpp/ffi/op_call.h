// A call of a user's compiled program, which an attribute names by its key.
//
// Its operands are those of the program, and then one for each result that starts with a value.
// XLA gives those two the same memory, but forgets to when it splits a call among devices.
#pragma once

#include <algorithm>
#include <optional>

#include "ffi/call.h"
#include "runtime/program/run.h"

namespace shoal::ffi {

class OpCall {
 public:
  std::string_view name() const {
    return program_ == nullptr ? "Op" : std::string_view(program_->name);
  }

  Status decode(const Frame& frame) {
    const auto key = frame.attributes.get<std::int64_t>("program");
    const auto attributes = frame.attributes.get<std::string_view>("attributes");
    if (!key.has_value() || !attributes.has_value()) return error("needs a program and attributes");
    Result<op::Program*> program = op::find_program(*key);
    if (!program) {
      const auto recipe = frame.attributes.get<std::string_view>("recipe");
      if (recipe.has_value()) program = op::build_program(*key, *recipe);
    }
    if (!program) return program.error();
    program_ = *program;
    if (read_arrays(frame, *attributes)) return {};
    return error("the arrays are not those that the kernel was built for");
  }

  std::span<Buffer> buffers() { return buffers_; }
  // Every call of an Op, in any release, has been lowered with barriers.
  static bool is_isolated() { return true; }

  Status run_on_cpu(const cpu::Pool& pool) { return op::run_on_cpu(pool, *program_, parameters()); }
  Status prepare_on_gpu(gpu::Runtime& runtime, int ordinal) {
    return op::prepare_on_gpu(runtime, ordinal, *program_);
  }
  Status run_on_gpu(gpu::Runtime& runtime, int ordinal, void* stream) {
    return op::run_on_gpu(runtime, ordinal, stream, *program_, parameters());
  }

 private:
  bool read_arrays(const Frame& frame, std::string_view attributes) {
    const std::size_t count = program_->item_bytes.size();
    const std::size_t operands = count - frame.results.size();
    const auto& updated = program_->updated;
    if (count < frame.results.size() || operands + updated.size() != frame.operands.size())
      return false;
    const auto for_each_array = [&](auto visit) {
      for (std::size_t i = 0; i < operands; ++i) {
        const auto buffer = frame.operands.get<xla::ffi::AnyBuffer>(i);
        if (!buffer || !visit(i, *buffer)) return false;
      }
      for (std::size_t i = operands; i < count; ++i) {
        auto buffer = frame.results.get<xla::ffi::AnyBuffer>(i - operands);
        if (!buffer || !visit(i, **buffer)) return false;
      }
      return true;
    };

    // Along each dimension some array has the whole batch. With sums, no one array need have it.
    batch_.resize(program_->batch_rank);
    buffers_.resize(count);
    const auto measure = [&](std::size_t index, const xla::ffi::AnyBuffer& buffer) {
      buffers_[index] = locate(buffer, index >= operands);
      const op::Extents own = dimensions(buffer);
      if (own.size() < batch_.size()) return false;
      std::ranges::transform(batch_, own, batch_.begin(), std::ranges::max);
      return true;
    };
    if (!for_each_array(measure)) return false;
    for (std::size_t i = 0; i < updated.size(); ++i) {
      const auto start = frame.operands.get<xla::ffi::AnyBuffer>(operands + i);
      Buffer& result = buffers_[updated[i]];
      if (!start || locate(*start, false).bytes != result.bytes) return false;
      result.start = start->untyped_data();
    }
    op::Parameters& parameters = parameters_.emplace(*program_, batch_, attributes);
    return for_each_array([&](std::size_t index, const xla::ffi::AnyBuffer& buffer) {
      return parameters.set_shape(index, dimensions(buffer), buffers_[index].bytes);
    });
  }

  op::Parameters& parameters() {
    op::Parameters& decoded = *parameters_;  // NOLINT(bugprone-unchecked-optional-access)
    for (std::size_t i = 0; i < buffers_.size(); ++i) decoded.set_data(i, buffers_[i].data);
    return decoded;
  }

  const op::Program* program_ = nullptr;
  std::optional<op::Parameters> parameters_;
  // Allocating would take as long as the rest of a small call.
  std::array<std::int64_t, 80> usual_;
  std::pmr::monotonic_buffer_resource memory_{usual_.data(), sizeof(usual_)};
  std::pmr::vector<Buffer> buffers_{&memory_};
  std::pmr::vector<std::int64_t> batch_{&memory_};
};

}  // namespace shoal::ffi
