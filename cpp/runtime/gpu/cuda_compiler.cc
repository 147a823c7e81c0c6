#include <algorithm>
#include <charconv>

#include "common/environment.h"
#include "runtime/gpu/cuda.h"
#include "runtime/gpu/rtc.h"

namespace shoal::gpu::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int kOldestMajor = 12;  // the first with C++20
constexpr int kNewestMajor = 13;
// NVRTC 13 has dropped the GPUs before this one.
constexpr int kTuring = 75;

// The number in a name such as "sm_90" or "compute_90", or 0.
int capability_of(const std::string& architecture) {
  int capability = 0;
  if (architecture.starts_with("sm_") || architecture.starts_with("compute_")) {
    const std::string digits = architecture.substr(architecture.find('_') + 1);
    std::from_chars(digits.data(), digits.data() + digits.size(), capability);
  }
  return capability;
}

// The part of nvrtc.h that hipRTC does not share.
struct Queries {
  int (*version)(int* major, int* minor);
  int (*architecture_count)(int* count);
  int (*architectures)(int* numbers);
};

class Nvrtc final : public Compiler {
 public:
  Nvrtc(Rtc rtc, const Queries& queries, const fs::path& file) : rtc_(std::move(rtc)) {
    int major = 0;
    int minor = 0;
    queries.version(&major, &minor);
    const std::string version = concatenate(major, ".", minor);
    library_ = {.title = "NVRTC " + version, .file = file};
    has_own_cache_ = std::pair(major, minor) >= std::pair(12, 9);
    // It opens this library by name alone, which fails in a package's folder unless it is loaded.
    static_cast<void>(
        SharedLibrary::open(file.parent_path() / ("libnvrtc-builtins.so." + version)));

    int count = 0;
    queries.architecture_count(&count);
    architectures_.resize(static_cast<std::size_t>(count));
    queries.architectures(architectures_.data());
  }

  Library library() const override { return library_; }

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
    return rtc_.compile(library_.title, source, headers, options);
  }

 private:
  // A GPU that NVRTC does not know gets PTX for an older one, and the driver finishes the job.
  Result<std::string> nearest_target(const std::string& architecture) const {
    const int wanted = capability_of(architecture);
    int nearest = 0;
    for (const int known : architectures_) {
      if (known <= wanted) nearest = std::max(nearest, known);
    }
    if (nearest == 0) {
      return error(library_.title, " (", library_.file.string(), ") cannot compile for ",
                   architecture);
    }
    const bool is_native = nearest == wanted && architecture.starts_with("sm_");
    return concatenate(is_native ? "sm_" : "compute_", nearest);
  }

  Rtc rtc_;
  Library library_;
  bool has_own_cache_ = false;
  std::vector<int> architectures_;
};

// Prefers the copy that the host has loaded, then a package's, then the system's.
Result<SharedLibrary> find_library(int newest_major) {
  if (const std::string chosen = environment_variable("SHOAL_NVRTC"); !chosen.empty()) {
    auto library = SharedLibrary::open(chosen);
    if (!library) return error("SHOAL_NVRTC names ", library.error().message);
    return library;
  }
  // A driver cannot load the code of a later major version.
  const int newest =
      std::clamp(driver_major_version().value_or(newest_major), kOldestMajor, newest_major);
  std::vector<fs::path> folders = in_packages({"nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"});
  folders.emplace_back(SharedLibrary::kSystemSearch);
  if (const fs::path root = environment_variable("CUDA_HOME"); !root.empty()) {
    folders.push_back(root / "lib64");
  }
  folders.emplace_back("/usr/local/cuda/lib64");
  return SharedLibrary::find("libnvrtc", kOldestMajor, newest, folders);
}

Result<const Compiler*> open_compiler(int newest_major, const char* remedy) {
  Result<SharedLibrary> library = find_library(newest_major);
  Queries queries{};
  if (library) {
    library->bind(queries.version, "nvrtcVersion");
    library->bind(queries.architecture_count, "nvrtcGetNumSupportedArchs");
    library->bind(queries.architectures, "nvrtcGetSupportedArchs");
  }
  const Result<Rtc> rtc =
      library ? Rtc::bind(*library, "nvrtc", {"CUBIN", "PTX"}) : library.error();
  if (!rtc) {
    return error("NVRTC, which compiles Shoal's GPU kernels, could not be loaded (",
                 rtc.error().message, "). ", remedy,
                 ", or set SHOAL_NVRTC to the path of libnvrtc.so");
  }
  return new Nvrtc(*rtc, queries, library->file_of("nvrtcVersion"));
}

}  // namespace

Result<const Compiler*> compiler(const std::string& architecture) {
  if (const int capability = capability_of(architecture); capability > 0 && capability < kTuring) {
    static const auto* const oldest = new Result(open_compiler(
        kOldestMajor, R"(GPUs older than sm_75 need NVRTC 12. Install "jax[cuda12]")"));
    return *oldest;
  }
  static const auto* const opened = new Result(
      open_compiler(kNewestMajor, R"(Install "jax[cuda13]" or "jax[cuda12]" to match the driver)"));
  return *opened;
}

}  // namespace shoal::gpu::cuda
