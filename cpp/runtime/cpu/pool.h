// Sharing work with the host's thread pool.
#pragma once

#include <cstdint>
#include <functional>

namespace shoal::cpu {

using Task = std::function<void()>;

struct Pool {
  int threads = 0;
  std::function<void(Task)> schedule;
};

// Calls `work(i)`, which must not throw, for each i below `count`.
//
// The caller may itself be one of the pool's threads, and so may every other. So it takes work too,
// and waits only for items that another thread has begun.
void parallel_for(const Pool& pool, std::int64_t count,
                  const std::function<void(std::int64_t)>& work);

}  // namespace shoal::cpu
