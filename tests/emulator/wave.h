// Runs the lanes of one wave to their end.
#pragma once

#include <functional>

#include "shoal/core/config.h"

namespace shoal::emulator {

// Ends the process with a message if the lanes break a rule of the wave interface.
void run_wave(Int64 index, const std::function<void()>& kernel);

}  // namespace shoal::emulator
