#include <limits>
#include <memory>

#include "common/memo.h"
#include "common/shared_library.h"
#include "runtime/gpu/cuda.h"
#include "runtime/gpu/driver_calls.h"

namespace shoal::gpu::cuda {
namespace {

// The part of cuda.h that is needed. Its handles are pointers, and its enumerations are `int`.
using Code = int;
constexpr int kWarpSize = 10;
constexpr int kMultiprocessorCount = 16;
constexpr int kComputeCapabilityMajor = 75;
constexpr int kComputeCapabilityMinor = 76;
constexpr int kMostSharedBytesOnRequest = 97;
constexpr int kMostDynamicSharedBytes = 8;  // of a function

struct Api : DriverCalls {
  Code (*init)(unsigned flags);
  Code (*version)(int* version);
  Code (*error_name)(Code code, const char** name);
  Code (*error_string)(Code code, const char** text);
  Code (*device)(int* device, int ordinal);
  Code (*attribute)(int* value, int attribute, int device);
  Code (*retain_primary_context)(void** context, int device);
  Code (*push_context)(void* context);
  Code (*pop_context)(void** context);
  Code (*load_module)(void** module, const void* image);
  Code (*function)(void** function, void* module, const char* name);
  Code (*set_function_attribute)(void* function, int attribute, int value);
  std::filesystem::path file;
};

Result<Api> open_api() {
  auto library = SharedLibrary::open("libcuda.so.1");
  if (!library) return library.error();
  Api api{};
  library->bind(api.init, "cuInit");
  library->bind(api.version, "cuDriverGetVersion");
  library->bind(api.error_name, "cuGetErrorName");
  library->bind(api.error_string, "cuGetErrorString");
  library->bind(api.device, "cuDeviceGet");
  library->bind(api.attribute, "cuDeviceGetAttribute");
  library->bind(api.retain_primary_context, "cuDevicePrimaryCtxRetain");
  library->bind(api.push_context, "cuCtxPushCurrent_v2");
  library->bind(api.pop_context, "cuCtxPopCurrent_v2");
  library->bind(api.load_module, "cuModuleLoadData");
  library->bind(api.function, "cuModuleGetFunction");
  library->bind(api.set_function_attribute, "cuFuncSetAttribute");
  library->bind(api.pointer_attribute, "cuPointerGetAttribute");
  library->bind(api.launch_kernel, "cuLaunchKernel");
  library->bind(api.capture_info, "cuStreamGetCaptureInfo_v2");
  library->bind(api.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
  library->bind(api.create_user_object, "cuUserObjectCreate");
  library->bind(api.retain_user_object, "cuGraphRetainUserObject");
  library->bind(api.allocate, "cuMemAlloc_v2");
  library->bind(api.free, "cuMemFree_v2");
  if (const Status bound = library->check_bindings(); !bound) return bound.error();
  api.file = library->file_of("cuInit");
  return api;
}

class CudaDriver final : public CommonDriver {
 public:
  explicit CudaDriver(const Api& api) : CommonDriver(api), api_(api) {}

  Status start() const { return check(api_.init(0), "cuInit"); }

  Library library() const override {
    int version = 0;
    api_.version(&version);
    return {
        .title = concatenate("NVIDIA driver for CUDA ", version / 1000, ".", version / 10 % 100),
        .file = api_.file};
  }

  Result<int> owner_of(const void* pointer) const override {
    int ordinal = 0;
    const Code code = api_.find_owner(ordinal, pointer);
    if (const Status found = check(code, "cuPointerGetAttribute"); !found) return found.error();
    return ordinal;
  }

  Result<Device> describe(int ordinal) const override {
    const Result<int> device = find_device(ordinal);
    if (!device) return device.error();
    Code code = 0;
    const auto attribute = [&](int which) {
      int value = 0;
      if (code == 0) code = api_.attribute(&value, which, *device);
      return value;
    };
    Device description{.architecture = concatenate("sm_", attribute(kComputeCapabilityMajor),
                                                   attribute(kComputeCapabilityMinor)),
                       .wave_width = attribute(kWarpSize),
                       .multiprocessors = attribute(kMultiprocessorCount),
                       .shared_bytes = attribute(kMostSharedBytesOnRequest)};
    if (const Status read = check(code, "cuDeviceGetAttribute"); !read) return read.error();
    return description;
  }

  Result<LoadedKernel> load(int ordinal, const std::string& binary, const std::string& name,
                            unsigned shared_bytes) const override {
    const Result<void**> context = find_context(ordinal);
    if (!context) return context.error();
    LoadedKernel kernel{.ordinal = ordinal, .context = **context, .shared_bytes = shared_bytes};
    const Status status = in_context(kernel.context, [&] {
      void* module = nullptr;
      Status loaded = check(api_.load_module(&module, binary.c_str()), "cuModuleLoadData");
      if (!loaded) return loaded;
      loaded = check(api_.function(&kernel.function, module, name.c_str()), "cuModuleGetFunction");
      return loaded && shared_bytes > 0 ? allow_shared_memory(kernel) : loaded;
    });
    if (!status) return status.error();
    return kernel;
  }

  Status launch(const LoadedKernel& kernel, Grid grid, void* stream,
                std::span<void*> parameters) const override {
    if (grid.blocks > std::numeric_limits<int>::max()) {
      return error("the call needs ", grid.blocks, " blocks, more than one CUDA launch can have");
    }
    return in_context(kernel.context, [&] {
      return check(api_.launch(kernel, grid, stream, parameters), "cuLaunchKernel");
    });
  }

 private:
  Status check(Code code, const char* call) const override {
    if (code == 0) return {};
    const char* name = nullptr;
    const char* text = nullptr;
    if (api_.error_name(code, &name) != 0 || api_.error_string(code, &text) != 0) {
      return error(call, " failed with code ", code);
    }
    return error(call, " failed with ", name, ": ", text);
  }

  // A kernel gets more than 48 KiB only on request.
  Status allow_shared_memory(const LoadedKernel& kernel) const {
    const Code code = api_.set_function_attribute(kernel.function, kMostDynamicSharedBytes,
                                                  static_cast<int>(kernel.shared_bytes));
    const Status allowed = check(code, "cuFuncSetAttribute");
    if (allowed) return {};
    return error("the device cannot give a block ", kernel.shared_bytes,
                 " bytes of dynamic shared memory: ", allowed.error().message);
  }

  Result<int> find_device(int ordinal) const {
    int device = 0;
    const Status found = check(api_.device(&device, ordinal), "cuDeviceGet");
    if (!found) return found.error();
    return device;
  }

  // XLA's streams belong to the primary context. The reference is kept for good, as kernels are.
  Result<void**> find_context(int ordinal) const {
    return contexts_.get(ordinal, [&]() -> Result<void*> {
      const Result<int> device = find_device(ordinal);
      if (!device) return device.error();
      void* context = nullptr;
      const Status retained =
          check(api_.retain_primary_context(&context, *device), "cuDevicePrimaryCtxRetain");
      if (!retained) return retained.error();
      return context;
    });
  }

  Status on_device(int ordinal, const std::function<Status()>& work) const override {
    const Result<void**> context = find_context(ordinal);
    if (!context) return context.error();
    return in_context(**context, work);
  }

  template <class Work>
  Status in_context(void* context, const Work& work) const {
    Status pushed = check(api_.push_context(context), "cuCtxPushCurrent");
    if (!pushed) return pushed;
    const Status status = work();
    const Status popped = check(api_.pop_context(&context), "cuCtxPopCurrent");
    return status ? popped : status;
  }

  Api api_;
  mutable Memo<int, void*> contexts_;
};

Result<const Driver*> open_driver() {
  const Result<Api> api = open_api();
  if (!api) {
    return error("the NVIDIA driver could not be loaded (", api.error().message,
                 "). Install a driver for CUDA 12 or later; in a container, pass the GPU through");
  }
  auto opened = std::make_unique<CudaDriver>(*api);
  if (const Status started = opened->start(); !started) {
    return error(
        "the NVIDIA driver did not start: ", started.error().message,
        ". Check that nvidia-smi lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it");
  }
  return opened.release();
}

}  // namespace

Result<const Driver*> driver() {
  static const auto* const opened = new Result(open_driver());
  return *opened;
}

std::optional<int> driver_major_version() {
  const Result<Api> api = open_api();
  int version = 0;
  if (!api || api->version(&version) != 0) return std::nullopt;
  return version / 1000;
}

}  // namespace shoal::gpu::cuda
