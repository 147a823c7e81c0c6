#include "runtime/gpu/exit_gate.h"

#include <pthread.h>

#include <atomic>

namespace shoal::gpu {
namespace {

constexpr int kClosed = 1 << 30;

// The living guards, plus kClosed. It has no destructor, so it outlasts the exit.
std::atomic<int> guards = 0;

bool enter() {
  // A forked child inherits the count, but not the threads.
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { guards &= kClosed; });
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
  for (int seen = guards |= kClosed; seen != kClosed; seen = guards) guards.wait(seen);
}

}  // namespace shoal::gpu
