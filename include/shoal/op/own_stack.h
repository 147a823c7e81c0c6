// Runs a CPU kernel whose local arrays are too large for a thread's stack.
#pragma once

#include <sys/mman.h>
#include <ucontext.h>

#include <cstddef>

namespace shoal::op {

// Returns what `function` does: null, or the text of an error. It must not throw.
template <class Function>
const char* call_on_own_stack(std::size_t bytes, Function function) {
  void* stack =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) return "there is no memory for its local arrays";

  // A context's function can take only `int`s.
  static thread_local Function* called;
  static thread_local const char* result;
  called = &function;
  ucontext_t caller;
  ucontext_t callee;
  getcontext(&callee);
  callee.uc_stack = {.ss_sp = stack, .ss_flags = 0, .ss_size = bytes};
  callee.uc_link = &caller;
  makecontext(&callee, [] { result = (*called)(); }, 0);
  swapcontext(&caller, &callee);
  munmap(stack, bytes);
  return result;
}

}  // namespace shoal::op
