// From kernel source to a launch, for any vendor. Knows nothing of what the kernels compute.
#pragma once

#include <span>
#include <string>

#include "common/memo.h"
#include "runtime/gpu/vendor.h"

namespace shoal::gpu {

struct KernelSource {
  std::string name;           // of the entry point
  std::string text;           // may include the kernel headers
  unsigned shared_bytes = 0;  // that it needs beyond what it declares
};

// Safe to use from any thread.
class Runtime {
 public:
  // Never destroyed, since the host may still be launching while the process exits.
  static Runtime& cuda();
  static Runtime& rocm();

  explicit Runtime(Vendor vendor) : vendor_(vendor) {}

  const Vendor& vendor() const { return vendor_; }

  Result<Device*> device(int ordinal);

  // Treats a device as an older one, to test that one's code. Fails once the device is in use.
  Status impersonate(int ordinal, const Device& older);

  // Runs the compiler, whatever the caches hold. The text may include `headers`, and Shoal's own.
  Result<Compilation> compile(const std::string& text, const std::string& architecture,
                              std::span<const Header> headers = {}) const;

  // The compiled code: from memory, or from disk, or compiled and then kept in both.
  Result<std::string*> binary(const std::string& text, const std::string& architecture,
                              std::span<const Header> headers = {});

  // The first call for a kernel and a device may compile it, and may wait for the device.
  Result<LoadedKernel*> load(const KernelSource& source, int ordinal);

  Status launch(const LoadedKernel& kernel, Grid grid, void* stream,
                std::span<void*> parameters) const;

 private:
  Result<std::string> cache_key(const std::string& text, const std::string& architecture,
                                std::span<const Header> headers) const;

  Vendor vendor_;
  Memo<int, Device> devices_;
  Memo<std::string, std::string> binaries_;
  Memo<std::string, LoadedKernel> kernels_;
};

}  // namespace shoal::gpu
