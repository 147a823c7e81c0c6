#include <algorithm>
#include <charconv>
#include <memory>
#include <string_view>

#include "common/environment.h"
#include "gpu/cuda.h"
#include "gpu/shared_library.h"

namespace shoal::gpu::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int kOldestMajor = 12;  // the first with C++20
constexpr int kNewestMajor = 13;

// The part of nvrtc.h that is needed.
using Code = int;

struct Output {
  Code (*size)(void* program, std::size_t* size);
  Code (*copy)(void* program, char* bytes);

  std::string read(void* program) const {
    std::size_t length = 0;
    if (size(program, &length) != 0) return {};
    std::string bytes(length, '\0');
    return copy(program, bytes.data()) == 0 ? bytes : std::string();
  }
};

struct Api {
  Code (*version)(int* major, int* minor);
  const char* (*error_string)(Code code);
  Code (*architecture_count)(int* count);
  Code (*architectures)(int* numbers);
  Code (*create)(void** program, const char* source, const char* name, int header_count,
                 const char* const* headers, const char* const* header_names);
  Code (*destroy)(void** program);
  Code (*compile)(void* program, int option_count, const char* const* options);
  Output log;
  Output cubin;
  Output ptx;
};

Result<Api> bind_api(SharedLibrary& library) {
  Api api{};
  library.bind(api.version, "nvrtcVersion");
  library.bind(api.error_string, "nvrtcGetErrorString");
  library.bind(api.architecture_count, "nvrtcGetNumSupportedArchs");
  library.bind(api.architectures, "nvrtcGetSupportedArchs");
  library.bind(api.create, "nvrtcCreateProgram");
  library.bind(api.destroy, "nvrtcDestroyProgram");
  library.bind(api.compile, "nvrtcCompileProgram");
  library.bind(api.log.size, "nvrtcGetProgramLogSize");
  library.bind(api.log.copy, "nvrtcGetProgramLog");
  library.bind(api.cubin.size, "nvrtcGetCUBINSize");
  library.bind(api.cubin.copy, "nvrtcGetCUBIN");
  library.bind(api.ptx.size, "nvrtcGetPTXSize");
  library.bind(api.ptx.copy, "nvrtcGetPTX");
  if (const Status bound = library.check_bindings(); !bound) return bound.error();
  return api;
}

class Nvrtc final : public Compiler {
 public:
  Nvrtc(const Api& api, const fs::path& file) : api_(api) {
    int major = 0;
    int minor = 0;
    api_.version(&major, &minor);
    version_ = concatenate(major, ".", minor);
    has_own_cache_ = std::pair(major, minor) >= std::pair(12, 9);
    // NVRTC does not tell its patch level. The size of its file does.
    std::error_code ignored;
    file_size_ = fs::file_size(file, ignored);
    // It opens this library by name alone, which fails in a package's folder unless it is loaded.
    static_cast<void>(
        SharedLibrary::open(file.parent_path() / ("libnvrtc-builtins.so." + version_)));

    int count = 0;
    api_.architecture_count(&count);
    architectures_.resize(static_cast<std::size_t>(count));
    api_.architectures(architectures_.data());
  }

  std::string identity() const override {
    return concatenate("NVRTC ", version_, " (", file_size_, " bytes)");
  }

  Result<std::vector<std::string>> options(const std::string& architecture) const override {
    const Result<std::string> target = nearest_target(architecture);
    if (!target) return target.error();
    // Kernels say which operations to fuse, so that results do not depend on the compiler.
    std::vector<std::string> flags = {"--gpu-architecture=" + *target, "--std=c++20",
                                      "--fmad=false", "--device-as-default-execution-space",
                                      "--ptxas-options=-v"};
    // NVRTC's own cache would start the driver, and keep a second copy of every kernel.
    if (has_own_cache_) flags.emplace_back("--no-cache");
    return flags;
  }

  Result<Compilation> compile(const std::string& source, std::span<const Header> headers,
                              const std::vector<std::string>& options) const override {
    std::vector<const char*> names(headers.size());
    std::vector<const char*> texts(headers.size());
    std::vector<const char*> flags(options.size());
    std::ranges::transform(headers, names.begin(), &Header::name);
    std::ranges::transform(headers, texts.begin(), &Header::text);
    std::ranges::transform(options, flags.begin(), [](const auto& text) { return text.c_str(); });

    void* program = nullptr;
    Code code = api_.create(&program, source.c_str(), "kernel.cu", static_cast<int>(headers.size()),
                            texts.data(), names.data());
    if (code != 0) return error("nvrtcCreateProgram failed with ", api_.error_string(code));
    const std::unique_ptr<void*, decltype(api_.destroy)> owner(&program, api_.destroy);

    code = api_.compile(program, static_cast<int>(flags.size()), flags.data());
    Compilation compilation{.binary = {}, .log = api_.log.read(program)};
    std::erase(compilation.log, '\0');
    if (code != 0) {
      return error("NVRTC ", version_, " failed with ", api_.error_string(code), ":\n",
                   compilation.log);
    }
    compilation.binary = api_.cubin.read(program);
    if (compilation.binary.empty()) compilation.binary = api_.ptx.read(program);
    return compilation;
  }

 private:
  // A GPU that NVRTC does not know gets PTX for an older one, and the driver finishes the job.
  Result<std::string> nearest_target(std::string_view architecture) const {
    constexpr std::string_view kPrefix = "sm_";
    int wanted = 0;
    if (architecture.starts_with(kPrefix)) {
      const std::string digits(architecture.substr(kPrefix.size()));
      std::from_chars(digits.data(), digits.data() + digits.size(), wanted);
    }
    int nearest = 0;
    for (const int known : architectures_) {
      if (known <= wanted) nearest = std::max(nearest, known);
    }
    if (nearest == 0) {
      return error("NVRTC ", version_, " cannot compile for ", architecture,
                   ". GPUs older than sm_75 need \"jax[cuda12]\"");
    }
    return concatenate(nearest == wanted ? "sm_" : "compute_", nearest);
  }

  Api api_;
  std::string version_;
  bool has_own_cache_ = false;
  std::uintmax_t file_size_ = 0;
  std::vector<int> architectures_;
};

// Prefers the copy that the host has loaded, then a package's, then the system's.
Result<SharedLibrary> find_library() {
  if (const std::string chosen = environment_variable("SHOAL_NVRTC"); !chosen.empty()) {
    auto library = SharedLibrary::open(chosen);
    if (!library) return error("SHOAL_NVRTC names ", library.error().message);
    return library;
  }
  // A driver cannot load the code of a later major version.
  const int newest =
      std::clamp(driver_major_version().value_or(kNewestMajor), kOldestMajor, kNewestMajor);
  const auto file = [](int major) { return concatenate("libnvrtc.so.", major); };
  for (int major = newest; major >= kOldestMajor; --major) {
    if (auto loaded = SharedLibrary::find_loaded(file(major))) return loaded;
  }
  for (int major = newest; major >= kOldestMajor; --major) {
    const std::string package = major == kOldestMajor ? "cuda_nvrtc" : concatenate("cu", major);
    for (const fs::path& folder : package_folders()) {
      if (auto library = SharedLibrary::open(folder / "nvidia" / package / "lib" / file(major))) {
        return library;
      }
    }
  }
  for (int major = newest; major >= kOldestMajor; --major) {
    if (auto library = SharedLibrary::open(file(major))) return library;
    for (const std::string& root :
         {environment_variable("CUDA_HOME"), std::string("/usr/local/cuda")}) {
      if (root.empty()) continue;
      if (auto library = SharedLibrary::open(fs::path(root) / "lib64" / file(major)))
        return library;
    }
  }
  return error("no ", file(newest), " was found");
}

Result<const Compiler*> open_compiler() {
  Result<SharedLibrary> library = find_library();
  const Result<Api> api = library ? bind_api(*library) : library.error();
  if (!api) {
    return error("NVRTC, which compiles Shoal's GPU kernels, could not be loaded (",
                 api.error().message,
                 "). Install \"jax[cuda13]\" or \"jax[cuda12]\" to match the driver, or set "
                 "SHOAL_NVRTC to the path of libnvrtc.so");
  }
  return new Nvrtc(*api, library->file_of("nvrtcVersion"));
}

}  // namespace

Result<const Compiler*> compiler() {
  static const auto* const opened = new Result(open_compiler());
  return *opened;
}

}  // namespace shoal::gpu::cuda
