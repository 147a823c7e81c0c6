#include "runtime/gpu/runtime.h"

#include "runtime/gpu/cuda.h"
#include "runtime/gpu/disk_cache.h"
#include "runtime/gpu/exit_gate.h"
#include "runtime/gpu/hip.h"
#include "runtime/gpu/kernel_headers.h"

namespace shoal::gpu {
namespace {

using Flags = std::vector<std::string>;

// Returns `use(compiler, options)`, and holds up the process's exit until then.
template <class T, class Use>
Result<T> with_compiler(const Vendor& vendor, const std::string& architecture, Use use) {
  const ExitGuard guard;
  if (const Status open = guard.status(); !open) return open.error();
  const auto compiler = vendor.compiler(architecture);
  if (!compiler) return compiler.error();
  const auto options = (*compiler)->options(architecture);
  if (!options) return options.error();
  return use(**compiler, *options);
}

}  // namespace

Runtime& Runtime::cuda() {
  static auto* const runtime = new Runtime({.compiler = cuda::compiler, .driver = cuda::driver});
  return *runtime;
}

Runtime& Runtime::rocm() {
  static auto* const runtime = new Runtime({.compiler = hip::compiler, .driver = hip::driver});
  return *runtime;
}

Result<Device*> Runtime::device(int ordinal) {
  return devices_.get(ordinal, [&]() -> Result<Device> {
    const auto driver = vendor_.driver();
    if (!driver) return driver.error();
    return (*driver)->describe(ordinal);
  });
}

Status Runtime::impersonate(int ordinal, const Device& older) {
  const auto kept = devices_.get(ordinal, [&]() -> Result<Device> { return older; });
  if ((*kept)->architecture == older.architecture) return {};
  return error("device ", ordinal, " is already in use as ", (*kept)->architecture);
}

Result<Compilation> Runtime::compile(const std::string& text, const std::string& architecture,
                                     std::span<const Header> headers) const {
  std::vector<Header> all(kernel_headers().begin(), kernel_headers().end());
  all.insert(all.end(), headers.begin(), headers.end());
  return with_compiler<Compilation>(vendor_, architecture,
                                    [&](const Compiler& compiler, const Flags& options) {
                                      return compiler.compile(text, all, options);
                                    });
}

Result<std::string> Runtime::cache_key(const std::string& text, const std::string& architecture,
                                       std::span<const Header> headers) const {
  return with_compiler<std::string>(
      vendor_, architecture, [&](const Compiler& compiler, const Flags& options) {
        // A compiler may not tell its patch level. The size of its file does.
        const Library library = compiler.library();
        std::error_code ignored;
        const auto bytes = std::filesystem::file_size(library.file, ignored);
        std::string key = concatenate(library.title, " (", bytes, " bytes)\n", architecture, "\n");
        for (const std::string& option : options) key += option + "\n";
        for (const auto& [name, contents] : headers) {
          key += concatenate(name, " ", std::string_view(contents).size(), "\n", contents);
        }
        return concatenate(key, kernel_headers_digest(), "\n", text);
      });
}

Result<std::string*> Runtime::binary(const std::string& text, const std::string& architecture,
                                     std::span<const Header> headers) {
  const Result<std::string> key = cache_key(text, architecture, headers);
  if (!key) return key.error();
  return binaries_.get(*key, [&]() -> Result<std::string> {
    const Result<DiskCache> cache = DiskCache::from_environment();
    if (!cache) return cache.error();
    if (auto stored = cache->read(*key)) return std::move(*stored);
    Result<Compilation> compiled = compile(text, architecture, headers);
    if (!compiled) return compiled.error();
    cache->write(*key, compiled->binary);
    return std::move(compiled->binary);
  });
}

Result<LoadedKernel*> Runtime::load(const KernelSource& source, int ordinal) {
  const std::string key = std::to_string(ordinal) + "\n" + source.name + "\n" + source.text;
  return kernels_.get(key, [&]() -> Result<LoadedKernel> {
    const auto target = device(ordinal);
    if (!target) return target.error();
    const auto code = binary(source.text, (*target)->architecture);
    if (!code) return code.error();
    return (*vendor_.driver())->load(ordinal, **code, source.name, source.shared_bytes);
  });
}

Status Runtime::launch(const LoadedKernel& kernel, Grid grid, void* stream,
                       std::span<void*> parameters) const {
  const auto driver = vendor_.driver();
  if (!driver) return driver.error();
  return (*driver)->launch(kernel, grid, stream, parameters);
}

}  // namespace shoal::gpu
