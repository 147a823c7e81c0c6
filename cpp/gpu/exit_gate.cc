#include "gpu/exit_gate.h"

#include <unistd.h>

#include <atomic>

namespace shoal::gpu {
namespace {

constexpr int kClosed = 1 << 30;

// The living guards, plus kClosed. Neither has a destructor, so both outlast the exit.
std::atomic<int> guards = 0;
std::atomic<pid_t> guarded_process = 0;

bool enter() {
  guarded_process = getpid();
  for (int seen = guards; seen < kClosed;) {
    if (guards.compare_exchange_weak(seen, seen + 1)) return true;
  }
  return false;
}

}  // namespace

ExitGuard::ExitGuard() : has_entered_(enter()) {}

ExitGuard::~ExitGuard() {
  if (has_entered_ && --guards == kClosed) guards.notify_all();
}

Status ExitGuard::status() const {
  if (!has_entered_) return error("nothing can be compiled while the process is exiting");
  return {};
}

void close_exit_gate() {
  // A forked child inherits the count, but not the threads.
  for (int seen = guards |= kClosed; seen != kClosed && guarded_process == getpid();
       seen = guards) {
    guards.wait(seen);
  }
}

}  // namespace shoal::gpu
