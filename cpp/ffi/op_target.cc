#include "ffi/op_target.h"

#include <exception>

#include "ffi/handlers.h"
#include "op/run.h"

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
  const auto set = [&](std::size_t index, const xffi::AnyBuffer& buffer) {
    return parameters.set_array(index, buffer.untyped_data(), dimensions(buffer),
                                static_cast<Int64>(buffer.size_bytes()));
  };
  for (std::size_t i = 0; i < operands; ++i) {
    const auto buffer = request.operands.get<xffi::AnyBuffer>(i);
    if (!buffer || !set(i, *buffer)) return error(kMismatch);
  }
  for (std::size_t i = 0; i < request.results.size(); ++i) {
    auto buffer = request.results.get<xffi::AnyBuffer>(i);
    if (!buffer || !set(operands + i, **buffer)) return error(kMismatch);
  }
  return work(program, parameters);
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
    return handle({operands, results, key, attributes}, [&](auto& program, auto& parameters) {
      return op::run_on_cpu(workers_of(pool), program, parameters);
    });
  };
  return bind_request<ExecutionStage::kExecute>().Ctx<xffi::ThreadPool>().To(run).release();
}

// As for Shoal's own kernels, the initialize stage loads and the execute stage only launches.
template <ExecutionStage kStage>
xffi::Ffi* gpu_handler(gpu::Runtime& (*runtime)()) {
  const auto run = [runtime](xffi::RemainingArgs operands, xffi::RemainingRets results,
                             std::int64_t key, std::string_view attributes, std::int32_t ordinal,
                             void* stream) {
    return handle({operands, results, key, attributes}, [&](auto& program, auto& parameters) {
      return kStage == ExecutionStage::kInitialize
                 ? op::prepare_on_gpu(runtime(), ordinal, program)
                 : op::run_on_gpu(runtime(), ordinal, stream, program, parameters);
    });
  };
  return bind_request<kStage>()
      .template Ctx<xffi::DeviceOrdinal>()
      .template Ctx<xffi::PlatformStream<void*>>()
      .To(run, {xffi::Traits::kCmdBufferCompatible})
      .release();
}

template <gpu::Runtime& (*kRuntime)()>
Target gpu_target() {
  return {.name = kName,
          .initialize = entry_point<gpu_handler<ExecutionStage::kInitialize>, kRuntime>,
          .execute = entry_point<gpu_handler<ExecutionStage::kExecute>, kRuntime>};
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
