#include "runtime/cpu/pool.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <new>

namespace shoal::cpu {
namespace {

// A helper may start after the caller has returned. It then finds no item, and leaves `work` alone.
class Loop {
 public:
  Loop(std::int64_t count, const std::function<void(std::int64_t)>& work)
      : count_(count), work_(&work) {}

  void take_part() {
    std::int64_t finished = 0;
    for (std::int64_t item = next_++; item < count_; item = next_++, ++finished) (*work_)(item);
    const std::scoped_lock lock(mutex_);
    finished_ += finished;
    if (finished_ == count_) all_finished_.notify_one();
  }

  void wait() {
    std::unique_lock lock(mutex_);
    all_finished_.wait(lock, [this] { return finished_ == count_; });
  }

 private:
  std::int64_t count_;
  const std::function<void(std::int64_t)>* work_;
  std::atomic<std::int64_t> next_ = 0;
  std::mutex mutex_;
  std::condition_variable all_finished_;
  std::int64_t finished_ = 0;
};

}  // namespace

void parallel_for(const Pool& pool, std::int64_t count,
                  const std::function<void(std::int64_t)>& work) {
  const std::int64_t helpers = std::min<std::int64_t>(pool.threads, count) - 1;
  if (helpers <= 0) {
    for (std::int64_t item = 0; item < count; ++item) work(item);
    return;
  }
  const auto loop = std::make_shared<Loop>(count, work);
  const auto recruit = [&] {
    try {
      pool.schedule([loop] { loop->take_part(); });
      return true;
    } catch (const std::bad_alloc&) {
      // Unwinding would take `work` from under the helpers that have begun. Fewer will do.
      return false;
    }
  };
  for (std::int64_t i = 0; i < helpers; ++i) {
    if (!recruit()) break;
  }
  loop->take_part();
  loop->wait();
}

}  // namespace shoal::cpu
