// Lets other Python threads run during a long call.
#pragma once

#include <unistd.h>

#include <memory>

#include "python/bindings.h"

namespace shoal::python {

// Before 3.14, a Python that is exiting ends a daemon thread here, by unwinding its stack. That
// would abort the process in nanobind's frames, so the thread waits for the exit instead.
inline void take_gil(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    for (;;) pause();
  }
}

// For calls that may run the compiler.
template <class Call>
auto without_gil(Call call) {
  const std::unique_ptr<PyThreadState, decltype(&take_gil)> released(PyEval_SaveThread(), take_gil);
  return value_or_raise(call());
}

}  // namespace shoal::python
