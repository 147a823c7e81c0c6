// The parts of a GPU kernel's text that every tier has. A tier is "thread", "group", "block" or
// "team".
#pragma once

#include <string>
#include <string_view>

#include "gpu/runtime.h"
#include "linalg/problem.h"

namespace shoal::linalg {

std::string spell(Options options);

// The class that has a method for the problem's operation.
std::string kernel_class(const Problem& problem, std::string_view tier);

gpu::KernelSource kernel_source(const Problem& problem, std::string_view tier,
                                const gpu::Device& device, int threads, std::string_view body);

}  // namespace shoal::linalg
