// All that the runtime needs of a GPU vendor: a run-time compiler and a driver.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "common/result.h"

namespace shoal::gpu {

// The shared memory that every GPU gives a block without being asked.
constexpr int kLeastSharedBytes = 48 * 1024;

struct Device {
  std::string architecture;  // as the vendor's compiler names it, such as "sm_90"
  int wave_width = 0;
  int multiprocessors = 0;
  int shared_bytes = kLeastSharedBytes;  // the most that a block can have
};

struct Library {
  std::string title;  // with its version
  std::filesystem::path file;
};

struct Header {
  const char* name;
  const char* text;
};

struct Compilation {
  std::string binary;
  std::string log;  // with each kernel's use of registers and memory
};

// Needs no device. Safe to call from any thread.
class Compiler {
 public:
  virtual ~Compiler() = default;

  virtual Library library() const = 0;
  virtual Result<std::vector<std::string>> options(const std::string& architecture) const = 0;
  virtual Result<Compilation> compile(const std::string& source, std::span<const Header> headers,
                                      const std::vector<std::string>& options) const = 0;
};

// A kernel on one device. It stays loaded until the process ends.
struct LoadedKernel {
  int ordinal = 0;
  void* context = nullptr;  // if the vendor has contexts
  void* function = nullptr;
  unsigned shared_bytes = 0;  // that each launch allocates
};

// The first two count along x.
struct Grid {
  long long blocks = 0;
  int threads = 0;
  unsigned blocks_y = 1;
  unsigned blocks_z = 1;
  unsigned threads_y = 1;
  unsigned threads_z = 1;
};

// Safe to call from any thread, whose current device it leaves as it was.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual Library library() const = 0;
  virtual Result<Device> describe(int ordinal) const = 0;
  // The ordinal of the device whose memory this is.
  virtual Result<int> owner_of(const void* pointer) const = 0;
  virtual Result<LoadedKernel> load(int ordinal, const std::string& binary, const std::string& name,
                                    unsigned shared_bytes) const = 0;
  // Only enqueues, so a stream that is being captured can record it.
  virtual Status launch(const LoadedKernel& kernel, Grid grid, void* stream,
                        std::span<void*> parameters) const = 0;

  // The graph that the stream is being captured into, or null.
  virtual Result<void*> capturing_graph(void* stream) const = 0;
  // Has `notify(data)` called once neither the graph nor any copy of it can run again.
  virtual Status on_graph_destroyed(int ordinal, void* graph, void (*notify)(void*),
                                    void* data) const = 0;
  // These two work during a capture too, and may wait for the device.
  virtual Result<void*> allocate(int ordinal, long long bytes) const = 0;
  virtual Status free(int ordinal, void* memory) const = 0;
};

// Each function opens its library on first use, or says what to install.
struct Vendor {
  // For that architecture. Given none, it is the compiler that most devices get.
  Result<const Compiler*> (*compiler)(const std::string& architecture);
  Result<const Driver*> (*driver)();
};

}  // namespace shoal::gpu
