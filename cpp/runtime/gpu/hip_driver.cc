#include <array>
#include <memory>

#include "common/environment.h"
#include "runtime/gpu/driver_calls.h"
#include "runtime/gpu/hip.h"

namespace shoal::gpu::hip {
namespace {

namespace fs = std::filesystem;

constexpr int kOldestMajor = 6;
constexpr int kNewestMajor = 10;
constexpr long long kMostThreads = (1LL << 32) - 1;  // in one dimension of a grid

// The part of hip_runtime_api.h that is needed. Its handles are pointers, and its enumerations are
// `int`.
using Code = int;
constexpr int kMultiprocessorCount = 63;
constexpr int kMostSharedBytes = 74;
constexpr int kWarpSize = 87;

// No scalar query names the architecture. The function's suffix fixes this layout for good.
struct alignas(8) PropertiesR0600 {
  std::array<char, 1160> before;
  std::array<char, 256> architecture;
  std::array<char, 56> after;
};

struct Api : DriverCalls {
  Code (*device_count)(int* count);
  Code (*version)(int* version);
  const char* (*error_name)(Code code);
  const char* (*error_string)(Code code);
  Code (*take_last_error)();
  Code (*current_device)(int* ordinal);
  Code (*set_device)(int ordinal);
  Code (*attribute)(int* value, int attribute, int ordinal);
  Code (*properties)(PropertiesR0600* properties, int ordinal);
  Code (*load_module)(void** module, const void* image);
  Code (*function)(void** function, void* module, const char* name);
};

Result<Api> bind_api(SharedLibrary& library) {
  Api api{};
  library.bind(api.device_count, "hipGetDeviceCount");
  library.bind(api.version, "hipRuntimeGetVersion");
  library.bind(api.error_name, "hipGetErrorName");
  library.bind(api.error_string, "hipGetErrorString");
  library.bind(api.take_last_error, "hipGetLastError");
  library.bind(api.current_device, "hipGetDevice");
  library.bind(api.set_device, "hipSetDevice");
  library.bind(api.attribute, "hipDeviceGetAttribute");
  library.bind(api.properties, "hipGetDevicePropertiesR0600");
  library.bind(api.pointer_attribute, "hipPointerGetAttribute");
  library.bind(api.load_module, "hipModuleLoadData");
  library.bind(api.function, "hipModuleGetFunction");
  library.bind(api.launch_kernel, "hipModuleLaunchKernel");
  library.bind(api.capture_info, "hipStreamGetCaptureInfo_v2");
  library.bind(api.exchange_capture_mode, "hipThreadExchangeStreamCaptureMode");
  library.bind(api.create_user_object, "hipUserObjectCreate");
  library.bind(api.retain_user_object, "hipGraphRetainUserObject");
  library.bind(api.allocate, "hipMalloc");
  library.bind(api.free, "hipFree");
  if (const Status bound = library.check_bindings(); !bound) return bound.error();
  return api;
}

class HipDriver final : public CommonDriver {
 public:
  HipDriver(const Api& api, fs::path file) : CommonDriver(api), api_(api), file_(std::move(file)) {}

  Status start() const {
    int count = 0;
    return check(api_.device_count(&count), "hipGetDeviceCount");
  }

  Library library() const override {
    int version = 0;
    api_.version(&version);
    return {.title = concatenate("HIP ", version / 10'000'000, ".", version / 100'000 % 100),
            .file = file_};
  }

  Result<Device> describe(int ordinal) const override {
    PropertiesR0600 properties{};
    Status read = check(api_.properties(&properties, ordinal), "hipGetDeviceProperties");
    properties.architecture.back() = '\0';
    Device device{.architecture = properties.architecture.data()};
    const auto attribute = [&](int& value, int which) {
      if (read) read = check(api_.attribute(&value, which, ordinal), "hipDeviceGetAttribute");
    };
    attribute(device.wave_width, kWarpSize);
    attribute(device.multiprocessors, kMultiprocessorCount);
    attribute(device.shared_bytes, kMostSharedBytes);
    if (!read) return read.error();
    return device;
  }

  Result<int> owner_of(const void* pointer) const override {
    int ordinal = 0;
    const Code code = api_.find_owner(ordinal, pointer);
    if (const Status found = check(code, "hipPointerGetAttribute"); !found) return found.error();
    return ordinal;
  }

  Result<LoadedKernel> load(int ordinal, const std::string& binary, const std::string& name,
                            unsigned shared_bytes) const override {
    LoadedKernel kernel{.ordinal = ordinal, .shared_bytes = shared_bytes};
    const Status status = on_device(ordinal, [&] {
      void* module = nullptr;
      Status loaded = check(api_.load_module(&module, binary.data()), "hipModuleLoadData");
      if (!loaded) return loaded;
      return check(api_.function(&kernel.function, module, name.c_str()), "hipModuleGetFunction");
    });
    if (!status) return status.error();
    return kernel;
  }

  Status launch(const LoadedKernel& kernel, Grid grid, void* stream,
                std::span<void*> parameters) const override {
    if (grid.blocks > kMostThreads / grid.threads) {
      return error("the call needs ", grid.blocks, " blocks of ", grid.threads,
                   " threads, more than one HIP launch can have");
    }
    return on_device(kernel.ordinal, [&] {
      return check(api_.launch(kernel, grid, stream, parameters), "hipModuleLaunchKernel");
    });
  }

 private:
  Status check(Code code, const char* call) const override {
    if (code == 0) return {};
    // Otherwise the next library to ask for this thread's last error would take it for its own.
    api_.take_last_error();
    return error(call, " failed with ", api_.error_name(code), ": ", api_.error_string(code));
  }

  Status on_device(int ordinal, const std::function<Status()>& work) const override {
    int previous = 0;
    Status status = check(api_.current_device(&previous), "hipGetDevice");
    if (!status) return status;
    if (previous == ordinal) return work();
    status = check(api_.set_device(ordinal), "hipSetDevice");
    if (!status) return status;
    status = work();
    const Status restored = check(api_.set_device(previous), "hipSetDevice");
    return status ? restored : status;
  }

  Api api_;
  fs::path file_;
};

Result<const Driver*> open_driver() {
  Result<SharedLibrary> library = find_library("libamdhip64");
  const Result<Api> api = library ? bind_api(*library) : library.error();
  if (!api) {
    return error(
        "AMD's HIP runtime could not be loaded (", api.error().message,
        "). Install ROCm (JAX needs version 7), and set ROCM_PATH if it is not in /opt/rocm");
  }
  auto opened = std::make_unique<HipDriver>(*api, library->file_of("hipGetDeviceCount"));
  if (const Status started = opened->start(); !started) {
    return error("AMD's HIP runtime did not start: ", started.error().message,
                 ". Check that the amdgpu driver is loaded, and that this user may open /dev/kfd");
  }
  return opened.release();
}

}  // namespace

Result<SharedLibrary> find_library(const std::string& stem) {
  std::vector<fs::path> folders = in_packages({"_rocm_sdk_core/lib"});
  if (const fs::path root = environment_variable("ROCM_PATH"); !root.empty()) {
    folders.insert(folders.begin(), root / "lib");
  }
  folders.insert(folders.end(), {SharedLibrary::kSystemSearch, "/opt/rocm/lib"});
  return SharedLibrary::find(stem, kOldestMajor, kNewestMajor, folders);
}

Result<const Driver*> driver() {
  static const auto* const opened = new Result(open_driver());
  return *opened;
}

}  // namespace shoal::gpu::hip
