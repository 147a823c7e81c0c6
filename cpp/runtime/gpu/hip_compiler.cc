#include "common/environment.h"
#include "runtime/gpu/hip.h"
#include "runtime/gpu/rtc.h"

namespace shoal::gpu::hip {
namespace {

class Hiprtc final : public Compiler {
 public:
  Hiprtc(Rtc rtc, std::filesystem::path file) : rtc_(std::move(rtc)), file_(std::move(file)) {}

  // hiprtcVersion gives the same number in different releases. The file's name does not.
  Library library() const override {
    const std::string name = file_.filename();
    const std::size_t suffix = name.find(".so.");
    const std::string version = suffix == std::string::npos ? name : name.substr(suffix + 4);
    return {.title = "hipRTC " + version, .file = file_};
  }

  Result<std::vector<std::string>> options(const std::string& architecture) const override {
    if (!architecture.starts_with("gfx")) return error("hipRTC cannot compile for ", architecture);
    // Kernels say which operations to fuse, so that results do not depend on the compiler.
    // The SLP vectorizer would make overlapping accesses, which keep an array out of registers.
    return std::vector<std::string>{"--offload-arch=" + architecture,
                                    "-std=c++20",
                                    "-O3",
                                    "-ffp-contract=off",
                                    "-fno-slp-vectorize",
                                    "-Rpass-analysis=kernel-resource-usage"};
  }

  Result<Compilation> compile(const std::string& source, std::span<const Header> headers,
                              const std::vector<std::string>& options) const override {
    return rtc_.compile(library().title, source, headers, options);
  }

 private:
  Rtc rtc_;
  std::filesystem::path file_;
};

Result<const Compiler*> open_compiler() {
  const std::string chosen = environment_variable("SHOAL_HIPRTC");
  auto library = chosen.empty() ? find_library("libhiprtc") : SharedLibrary::open(chosen);
  const Result<Rtc> rtc = library ? Rtc::bind(*library, "hiprtc", {"Code"}) : library.error();
  if (!rtc) {
    return error("hipRTC, which compiles Shoal's GPU kernels, could not be loaded (",
                 rtc.error().message,
                 "). Install ROCm (JAX needs version 7) and set ROCM_PATH, or set SHOAL_HIPRTC to "
                 "the path of "
                 "libhiprtc.so");
  }
  return new Hiprtc(*rtc, library->file_of("hiprtcCompileProgram"));
}

}  // namespace

Result<const Compiler*> compiler(const std::string& /*architecture*/) {
  static const auto* const opened = new Result(open_compiler());
  return *opened;
}

}  // namespace shoal::gpu::hip
