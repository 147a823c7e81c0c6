#include "ffi/targets.h"

#include <exception>
#include <utility>

#include "ffi/handlers.h"
#include "ffi/linalg_call.h"
#include "linalg/cpu/run.h"
#include "linalg/gpu/run.h"
#include "runtime/cpu/staged.h"

namespace shoal::ffi {
namespace {

namespace xffi = xla::ffi;
using linalg::Operation;
using xffi::ExecutionStage;

// Decodes the call and runs `work` on it. Every failure reaches XLA as an error that names Shoal.
template <class Work>
xffi::Error handle(Operation operation, xffi::RemainingArgs operands, xffi::RemainingRets results,
                   xffi::Dictionary attributes, Work work) {
  const auto fail = [operation](xffi::ErrorCode code, std::string_view message) {
    return xffi::Error(code, concatenate("shoal ", info(operation).name, ": ", message));
  };
  try {
    Result<LinalgCall> call = decode(operation, operands, results, attributes);
    if (!call) return fail(xffi::ErrorCode::kInvalidArgument, call.error().message);
    const Status status = work(*call);
    if (!status) return fail(xffi::ErrorCode::kFailedPrecondition, status.error().message);
    return xffi::Error::Success();
  } catch (const std::exception& exception) {
    return fail(xffi::ErrorCode::kInternal, exception.what());
  }
}

template <ExecutionStage kStage>
auto bind_buffers() {
  return xffi::Ffi::Bind<kStage>().RemainingArgs().RemainingRets().Attrs();
}

xffi::Ffi* cpu_handler(Operation operation) {
  const auto run = [operation](xffi::RemainingArgs operands, xffi::RemainingRets results,
                               xffi::Dictionary attributes, xffi::ThreadPool pool) {
    return handle(operation, operands, results, attributes, [&](LinalgCall& call) {
      return cpu::run_staged(call.buffers, [&] {
        return linalg::run_on_cpu(workers_of(pool), call.problem, call.arguments());
      });
    });
  };
  return bind_buffers<ExecutionStage::kExecute>().Ctx<xffi::ThreadPool>().To(run).release();
}

// Runs before any of the program's work is enqueued or captured: the time to compile and load.
template <gpu::Runtime& (*kRuntime)()>
xffi::Ffi* gpu_initializer(Operation operation) {
  const auto run = [operation](xffi::RemainingArgs operands, xffi::RemainingRets results,
                               xffi::Dictionary attributes, std::int32_t ordinal) {
    return handle(operation, operands, results, attributes, [&](const LinalgCall& call) {
      Status prepared = linalg::prepare_on_gpu(kRuntime(), ordinal, call.problem);
      if (!prepared || call.is_isolated) return prepared;
      return gpu::prepare_copies(kRuntime(), ordinal);
    });
  };
  return bind_buffers<ExecutionStage::kInitialize>()
      .Ctx<xffi::DeviceOrdinal>()
      .To(run, {xffi::Traits::kCmdBufferCompatible})
      .release();
}

template <gpu::Runtime& (*kRuntime)()>
xffi::Ffi* gpu_handler(Operation operation) {
  const auto run = [operation](xffi::RemainingArgs operands, xffi::RemainingRets results,
                               xffi::Dictionary attributes, std::int32_t ordinal, void* stream,
                               xffi::ScratchAllocator allocator) {
    return handle(operation, operands, results, attributes, [&](LinalgCall& call) {
      const gpu::Queue queue{kRuntime(), ordinal, stream, memory_of(allocator), call.is_isolated};
      return gpu::enqueue(queue, call.buffers, [&] {
        return linalg::run_on_gpu(kRuntime(), ordinal, stream, call.problem, call.arguments());
      });
    });
  };
  return bind_buffers<ExecutionStage::kExecute>()
      .Ctx<xffi::DeviceOrdinal>()
      .Ctx<xffi::PlatformStream<void*>>()
      .Ctx<xffi::ScratchAllocator>()
      .To(run, {xffi::Traits::kCmdBufferCompatible})
      .release();
}

using MakeHandler = xffi::Ffi*(Operation);

// One target for each operation. `kInitializer` is none or one.
template <MakeHandler* kExecutor, MakeHandler*... kInitializer>
std::vector<Target> make_targets() {
  const auto make = []<Operation kOperation>() {
    return Target{.name = concatenate("shoal_", info(kOperation).name, "_v1"),
                  .initialize = {entry_point<kInitializer, kOperation>...},
                  .execute = entry_point<kExecutor, kOperation>};
  };
  return [&]<std::size_t... kRow>(std::index_sequence<kRow...>) {
    return std::vector{make.template operator()<linalg::kOperations[kRow].operation>()...};
  }(std::make_index_sequence<linalg::kOperations.size()>());
}

template <gpu::Runtime& (*kRuntime)()>
std::vector<Target> make_gpu_targets() {
  return make_targets<gpu_handler<kRuntime>, gpu_initializer<kRuntime>>();
}

}  // namespace

std::vector<Target> cpu_targets() { return make_targets<cpu_handler>(); }

Result<std::vector<Target>> gpu_targets(std::string_view platform) {
  if (platform == "cuda") return make_gpu_targets<gpu::Runtime::cuda>();
  if (platform == "rocm") return make_gpu_targets<gpu::Runtime::rocm>();
  return error(R"(the platform must be "cuda" or "rocm", got ")", platform, "\"");
}

}  // namespace shoal::ffi
