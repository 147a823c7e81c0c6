// A vendor's compiler frees its global tables when the process exits, and so crashes any thread
// that is still compiling.
#pragma once

#include "common/result.h"

namespace shoal::gpu {

// Keeps `close_exit_gate` waiting for as long as it lives.
class ExitGuard {
 public:
  ExitGuard();
  ~ExitGuard();
  ExitGuard(const ExitGuard&) = delete;
  ExitGuard& operator=(const ExitGuard&) = delete;

  // Fails if the gate was already closed. The compiler must then be left alone.
  Status status() const;

 private:
  bool has_entered_;
};

// Waits for the compiles that have begun, and refuses later ones. Call it before `exit`.
void close_exit_gate();

}  // namespace shoal::gpu
