#include "runtime/program/run.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>

#include "common/arithmetic.h"
#include "runtime/cpu/subnormals.h"

namespace shoal::op {
namespace {

// A kernel's cost is unknown. Moving this much takes about as long as waking a thread.
constexpr Int64 kLeastChunkBytes = Int64{1} << 16;
constexpr Int64 kChunksPerThread = 4;

Result<gpu::LoadedKernel*> load(gpu::Runtime& runtime, int ordinal, const Program& program) {
  // Never destroyed, like the programs.
  static auto* const kernels = new Memo<std::pair<const Program*, int>, gpu::LoadedKernel>;
  return kernels->get({&program, ordinal}, [&]() -> Result<gpu::LoadedKernel> {
    const auto device = runtime.device(ordinal);
    if (!device) return device.error();
    const auto& code = std::get<GpuCode>(program.code);
    const auto binary = code.binaries.find((*device)->architecture);
    if (binary == code.binaries.end()) {
      return error("the kernel was not compiled for ", (*device)->architecture);
    }
    return (*runtime.vendor().driver())
        ->load(ordinal, binary->second, code.entry, code.shared_bytes);
  });
}

}  // namespace

Status run_on_cpu(const cpu::Pool& pool, const Program& program, Parameters& parameters) {
  const Int64 count = parameters.count();
  if (count == 0) return {};
  const Int64 bytes = count * std::reduce(program.item_bytes.begin(), program.item_bytes.end());
  const auto run = [&](Int64 begin, Int64 end) {
    const cpu::FlushSubnormals flush;
    return std::get<CpuCode>(program.code).run(parameters.at(0), begin, end);
  };
  const auto describe = [](const char* failure) -> Status {
    if (failure == nullptr) return {};
    return error("the kernel threw: ", failure);
  };
  if (bytes < 2 * kLeastChunkBytes || pool.threads < 2) return describe(run(0, count));

  const Int64 chunks = std::min(bytes / kLeastChunkBytes, kChunksPerThread * pool.threads);
  const Int64 items = divide_up(count, chunks);
  std::atomic_flag has_failed;
  std::array<char, 512> failure{};
  cpu::parallel_for(pool, divide_up(count, items), [&](Int64 chunk) {
    const char* text = run(chunk * items, std::min(count, (chunk + 1) * items));
    if (text != nullptr && !has_failed.test_and_set()) {
      std::string_view(text).copy(failure.data(), failure.size() - 1);
    }
  });
  return describe(has_failed.test() ? failure.data() : nullptr);
}

Status prepare_on_gpu(gpu::Runtime& runtime, int ordinal, const Program& program) {
  const auto kernel = load(runtime, ordinal, program);
  if (!kernel) return kernel.error();
  return {};
}

Status run_on_gpu(gpu::Runtime& runtime, int ordinal, void* stream, const Program& program,
                  Parameters& parameters) {
  if (parameters.count() == 0) return {};
  const auto kernel = load(runtime, ordinal, program);
  if (!kernel) return kernel.error();
  const auto& code = std::get<GpuCode>(program.code);
  gpu::Grid grid = code.grid;
  if (code.items_per_grid > 0) grid.blocks *= divide_up(parameters.count(), code.items_per_grid);

  std::vector<void*> addresses(code.parameter_offsets.size());
  std::ranges::transform(code.parameter_offsets, addresses.begin(),
                         [&](std::size_t offset) { return parameters.at(offset); });
  const Status launched = runtime.launch(**kernel, grid, stream, addresses);
  if (launched) return {};
  return error(launched.error().message, ". The grid was (", grid.blocks, ", ", grid.blocks_y, ", ",
               grid.blocks_z, ") and the block (", grid.threads, ", ", grid.threads_y, ", ",
               grid.threads_z, "), with ", code.shared_bytes, " bytes of dynamic shared memory");
}

}  // namespace shoal::op
