// The parts of a GPU kernel's text that every scope has. A scope is "thread", "group", "block" or
// "team".
#pragma once

#include <string>
#include <string_view>

#include "linalg/problem.h"
#include "runtime/gpu/runtime.h"

namespace shoal::linalg {

std::string spell(Options options);

// The class that has a method for the problem's operation.
std::string kernel_class(const Problem& problem, std::string_view scope);

// So many threads can have 128 of a multiprocessor's registers each.
constexpr int kThreadsWithAmpleRegisters = 512;

// What one block takes of a multiprocessor.
struct BlockSize {
  int threads;
  int shared_bytes = 0;  // beyond what it declares
};

gpu::KernelSource kernel_source(const Problem& problem, std::string_view scope,
                                const gpu::Device& device, BlockSize block, std::string_view body);

}  // namespace shoal::linalg
