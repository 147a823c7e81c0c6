// The one target through which every `shoal.Op` with a compiled kernel runs.
#pragma once

#include "ffi/targets.h"

namespace shoal::ffi {

// `platform` is "cpu", "cuda" or "rocm". The target's attributes name a program of this process,
// so no stored program can use it.
Result<Target> op_target(std::string_view platform);

}  // namespace shoal::ffi
