// Runs the threads of a grid to their end.
#pragma once

#include <functional>

#include "shoal/core/config.h"

namespace shoal::emulator {

struct Grid {
  Int64 blocks;
  int threads;
  int dynamic_bytes;
};

// Ends the process with a message if the threads break a rule of the wave interface.
void run_grid(Grid grid, const std::function<void()>& kernel);

}  // namespace shoal::emulator
