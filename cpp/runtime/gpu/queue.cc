#include "runtime/gpu/queue.h"

#include <algorithm>
#include <array>

#include "common/arithmetic.h"
#include "runtime/gpu/graph_memory.h"

namespace shoal::gpu {
namespace {

using launch::Copies;
using launch::Copy;

constexpr int kCopyThreads = 256;
constexpr Int64 kCopyBytesPerBlock = Int64{kCopyThreads} * kChunkBytes;
constexpr Int64 kMostCopyBlocks = Int64{1} << 16;

Error refuse(const Error& cause) {
  return error("XLA has passed parts of larger arrays, and ", cause.message,
               ". Set XLA_FLAGS=--xla_gpu_enable_dynamic_slice_fusion=false");
}

Result<LoadedKernel*> load_copy_kernel(Runtime& runtime, int ordinal) {
  // Never destroyed, like the runtimes.
  // clang-format off
  static const auto* const source = new KernelSource{.name = "shoal_copy", .text = concatenate(
      "#include \"shoal/scope/wave.h\"\n"
      "#include \"shoal/launch/copies.h\"\n"
      "SHOAL_KERNEL(", kCopyThreads, ") shoal_copy(const shoal::launch::Copies copies) {\n"
      "  using namespace shoal;\n"
      "  launch::run_copies(copies, block::index() * ", kCopyThreads, " + block::thread(),\n"
      "                      block::count() * ", kCopyThreads, ");\n"
      "}\n")};
  // clang-format on
  return runtime.load(*source, ordinal);
}

Status launch_copies(const Queue& queue, std::span<const Copy> list, Int64 least_launches) {
  const Int64 launches = std::max(divide_up(std::ssize(list), Copies::kCapacity), least_launches);
  for (Int64 i = 0; i < launches; ++i) {
    const auto kernel = load_copy_kernel(queue.runtime, queue.ordinal);
    if (!kernel) return kernel.error();
    Copies copies{};
    const auto some = list.first(std::min<std::size_t>(list.size(), Copies::kCapacity));
    std::ranges::copy(some, copies.copy);
    list = list.subspan(some.size());

    const Int64 bytes = std::ranges::max(copies.copy, {}, &Copy::bytes).bytes;
    const Grid grid{
        .blocks = std::clamp<Int64>(divide_up(bytes, kCopyBytesPerBlock), 1, kMostCopyBlocks),
        .threads = kCopyThreads};
    std::array<void*, 1> parameters = {&copies};
    Status launched = queue.runtime.launch(**kernel, grid, queue.stream, parameters);
    if (!launched) return launched;
  }
  return {};
}

// A graph is replayed long after the call has returned the host's memory.
Result<void*> find_scratch(const Queue& queue, const Driver& driver, void* graph, Int64 bytes) {
  if (bytes == 0) return nullptr;
  if (graph != nullptr) return allocate_for_graph(driver, queue.ordinal, graph, bytes);
  void* scratch = queue.allocate(bytes);
  if (scratch == nullptr) return error("the device's memory is full");
  return scratch;
}

}  // namespace

Status prepare_copies(Runtime& runtime, int ordinal) {
  const auto kernel = load_copy_kernel(runtime, ordinal);
  if (!kernel) return kernel.error();
  return {};
}

Status enqueue(const Queue& queue, std::span<Buffer> buffers,
               const std::function<Status()>& launch) {
  const Result<Staging> staging = Staging::plan(buffers);
  if (!staging) return refuse(staging.error());
  if (!staging->has_transfers() && queue.is_isolated) return launch();

  const Result<const Driver*> driver = queue.runtime.vendor().driver();
  if (!driver) return driver.error();
  const Result<void*> graph = (*driver)->capturing_graph(queue.stream);
  if (!graph) return graph.error();
  const Result<void*> scratch = find_scratch(queue, **driver, *graph, staging->bytes());
  if (!scratch) {
    return refuse(error("there is no memory for ", staging->bytes(), " bytes of copies (",
                        scratch.error().message, ")"));
  }

  // XLA captures a call again whenever a loop moves its slices, and can update a graph only with
  // one of the same shape. So a graph has both copies, even while they have nothing to do.
  const int least_launches = *graph != nullptr && !queue.is_isolated ? 1 : 0;
  const Staging::Transfers transfers = staging->redirect(buffers, *scratch);
  Status status = launch_copies(queue, transfers.before, least_launches);
  if (status) status = launch();
  if (status) status = launch_copies(queue, transfers.after, least_launches);
  return status;
}

}  // namespace shoal::gpu
