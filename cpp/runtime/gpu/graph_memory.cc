#include "runtime/gpu/graph_memory.h"

#include <algorithm>
#include <list>
#include <mutex>

namespace shoal::gpu {
namespace {

struct Block {
  const Driver* driver;
  int ordinal;
  void* data;
  long long bytes;
  bool is_in_use = true;
};

struct Pool {
  std::mutex mutex;
  std::list<Block> blocks;
};

// Never destroyed, since the driver may drop a graph while the process exits.
Pool& pool() {
  static auto* const instance = new Pool;
  return *instance;
}

// The driver calls this on a thread of its own, where memory cannot be freed.
void release(void* block) {
  const std::scoped_lock lock(pool().mutex);
  static_cast<Block*>(block)->is_in_use = false;
}

// No lock is held while the driver works, since it may be waiting for `release`.
Result<Block*> acquire(const Driver& driver, int ordinal, long long bytes) {
  std::vector<void*> misfits;
  {
    const std::scoped_lock lock(pool().mutex);
    const auto is_idle = [&](const Block& block) {
      return !block.is_in_use && block.driver == &driver && block.ordinal == ordinal;
    };
    for (Block& block : pool().blocks) {
      if (!is_idle(block)) continue;
      if (block.bytes == bytes) {
        block.is_in_use = true;
        return &block;
      }
      misfits.push_back(block.data);
    }
    pool().blocks.remove_if(is_idle);
  }
  for (void* data : misfits) {
    if (const Status freed = driver.free(ordinal, data); !freed) return freed.error();
  }
  const Result<void*> data = driver.allocate(ordinal, bytes);
  if (!data) return data.error();
  const std::scoped_lock lock(pool().mutex);
  return &pool().blocks.emplace_back(
      Block{.driver = &driver, .ordinal = ordinal, .data = *data, .bytes = bytes});
}

}  // namespace

Result<void*> allocate_for_graph(const Driver& driver, int ordinal, void* graph, long long bytes) {
  const Result<Block*> block = acquire(driver, ordinal, bytes);
  if (!block) return block.error();
  void* data = (*block)->data;
  const Status attached = driver.on_graph_destroyed(ordinal, graph, release, *block);
  if (attached) return data;
  release(*block);
  return attached.error();
}

}  // namespace shoal::gpu
