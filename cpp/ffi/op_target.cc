#include "ffi/op_target.h"

#include <array>
#include <exception>
#include <memory_resource>

#include "ffi/handlers.h"
#include "runtime/cpu/staged.h"
#include "runtime/program/run.h"

namespace shoal::ffi {
namespace {

namespace xffi = xla::ffi;
using xffi::ExecutionStage;

constexpr const char* kName = "shoal_op_v1";

struct Request {
  xffi::RemainingArgs operands;
  xffi::RemainingRets results;
  std::int64_t key;
  std::string_view attributes;
};

// Calls `work(program, buffers, parameters)`, where `parameters()` follows wherever `buffers`
// point.
template <class Work>
Status decode_and_run(const op::Program& program, const Request& request, Work work) {
  constexpr std::string_view kMismatch = "the arrays are not those that the kernel was built for";
  const std::size_t operands = request.operands.size();
  auto first_result = request.results.get<xffi::AnyBuffer>(0);
  if (operands + request.results.size() != program.item_bytes.size() || !first_result ||
      dimensions(**first_result).size() < program.batch_rank) {
    return error(kMismatch);
  }
  op::Parameters parameters(program, dimensions(**first_result).first(program.batch_rank),
                            request.attributes);
  // Allocating would take as long as the rest of a small call.
  std::array<Buffer, 16> usual;
  std::pmr::monotonic_buffer_resource memory(usual.data(), sizeof(usual));
  std::pmr::vector<Buffer> buffers(program.item_bytes.size(), &memory);
  const auto set = [&](std::size_t index, const xffi::AnyBuffer& buffer) {
    buffers[index] = locate(buffer, index >= operands);
    return parameters.set_shape(index, dimensions(buffer), buffers[index].bytes);
  };
  for (std::size_t i = 0; i < operands; ++i) {
    const auto buffer = request.operands.get<xffi::AnyBuffer>(i);
    if (!buffer || !set(i, *buffer)) return error(kMismatch);
  }
  for (std::size_t i = 0; i < request.results.size(); ++i) {
    auto buffer = request.results.get<xffi::AnyBuffer>(i);
    if (!buffer || !set(operands + i, **buffer)) return error(kMismatch);
  }
  return work(program, std::span(buffers), [&]() -> op::Parameters& {
    for (std::size_t i = 0; i < buffers.size(); ++i) parameters.set_data(i, buffers[i].data);
    return parameters;
  });
}

// Runs `work` on the decoded call. Every failure reaches XLA as an error that names the operation.
template <class Work>
xffi::Error handle(const Request& request, Work work) {
  std::string_view name = "Op";
  const auto fail = [&](std::string_view message) {
    return xffi::Error(xffi::ErrorCode::kFailedPrecondition,
                       concatenate("shoal ", name, ": ", message));
  };
  try {
    const Result<op::Program*> program = op::find_program(request.key);
    if (!program) return fail(program.error().message);
    name = (*program)->name;
    const Status status = decode_and_run(**program, request, work);
    return status ? xffi::Error::Success() : fail(status.error().message);
  } catch (const std::exception& exception) {
    return fail(exception.what());
  }
}

template <ExecutionStage kStage>
auto bind_request() {
  return xffi::Ffi::Bind<kStage>()
      .RemainingArgs()
      .RemainingRets()
      .template Attr<std::int64_t>("program")
      .template Attr<std::string_view>("attributes");
}

xffi::Ffi* cpu_handler() {
  const auto run = [](xffi::RemainingArgs operands, xffi::RemainingRets results, std::int64_t key,
                      std::string_view attributes, xffi::ThreadPool pool) {
    const auto work = [&](auto& program, auto buffers, auto parameters) {
      return cpu::run_staged(
          buffers, [&] { return op::run_on_cpu(workers_of(pool), program, parameters()); });
    };
    return handle({operands, results, key, attributes}, work);
  };
  return bind_request<ExecutionStage::kExecute>().Ctx<xffi::ThreadPool>().To(run).release();
}

// As for Shoal's own kernels, the initialize stage loads and the execute stage only launches.
template <gpu::Runtime& (*kRuntime)()>
xffi::Ffi* gpu_initializer() {
  const auto run = [](xffi::RemainingArgs operands, xffi::RemainingRets results, std::int64_t key,
                      std::string_view attributes, std::int32_t ordinal) {
    return handle({operands, results, key, attributes}, [&](auto& program, auto...) {
      return op::prepare_on_gpu(kRuntime(), ordinal, program);
    });
  };
  return bind_request<ExecutionStage::kInitialize>()
      .Ctx<xffi::DeviceOrdinal>()
      .To(run, {xffi::Traits::kCmdBufferCompatible})
      .release();
}

template <gpu::Runtime& (*kRuntime)()>
xffi::Ffi* gpu_handler() {
  const auto run = [](xffi::RemainingArgs operands, xffi::RemainingRets results, std::int64_t key,
                      std::string_view attributes, std::int32_t ordinal, void* stream,
                      xffi::ScratchAllocator allocator) {
    // An Op cannot be exported, so every call of one has been lowered with barriers.
    const gpu::Queue queue{kRuntime(), ordinal, stream, memory_of(allocator), /*is_isolated=*/true};
    const auto work = [&](auto& program, auto buffers, auto parameters) {
      return gpu::enqueue(queue, buffers, [&] {
        return op::run_on_gpu(kRuntime(), ordinal, stream, program, parameters());
      });
    };
    return handle({operands, results, key, attributes}, work);
  };
  return bind_request<ExecutionStage::kExecute>()
      .Ctx<xffi::DeviceOrdinal>()
      .Ctx<xffi::PlatformStream<void*>>()
      .Ctx<xffi::ScratchAllocator>()
      .To(run, {xffi::Traits::kCmdBufferCompatible})
      .release();
}

template <gpu::Runtime& (*kRuntime)()>
Target gpu_target() {
  return {.name = kName,
          .initialize = entry_point<gpu_initializer<kRuntime>>,
          .execute = entry_point<gpu_handler<kRuntime>>};
}

}  // namespace

Result<Target> op_target(std::string_view platform) {
  if (platform == "cpu") {
    return Target{.name = kName, .initialize = nullptr, .execute = entry_point<cpu_handler>};
  }
  if (platform == "cuda") return gpu_target<gpu::Runtime::cuda>();
  if (platform == "rocm") return gpu_target<gpu::Runtime::rocm>();
  return error("there is no platform \"", platform, "\"");
}

}  // namespace shoal::ffi
