// A user's kernel, compiled for one choice of types and sizes.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/memo.h"
#include "runtime/gpu/runtime.h"
#include "shoal/core/config.h"

namespace shoal::op {

struct CpuCode {
  // Runs the items in [begin, end). Returns null, or the text of an exception.
  const char* (*run)(const void* call, Int64 begin, Int64 end, void* workspace);
  // As in cpu::Work.
  Int64 item_cost;
  Int64 item_grain = 1;
  // If not 0, the batch is cut into so many parts, and `begin` and `end` count those.
  Int64 parts = 0;
  // What an item took in the last call that was timed. A hint cannot know a user's function.
  std::shared_ptr<std::atomic<double>> item_seconds = std::make_shared<std::atomic<double>>(1.0);
};

struct GpuCode {
  std::map<std::string, std::string> binaries;  // by architecture
  std::string entry;
  // Where each of the kernel's parameters starts in the call's bytes.
  std::vector<std::size_t> parameter_offsets;
  gpu::Grid grid;
  // The grid is repeated along x for each so many items. 0 stands for the whole batch.
  Int64 items_per_grid;
  unsigned shared_bytes;
};

struct Program {
  std::string name;               // of the operation
  std::vector<Int64> item_bytes;  // of the operands, then the results
  std::size_t batch_rank;
  bool needs_strides;  // whether an operand is shared by some items and not by all
  std::variant<CpuCode, GpuCode> code;
  // For each thread of a CPU. On a GPU it is for each block: the call's last array is then the
  // workspace, the grid has no more blocks than that serves, and they loop over the batch.
  Int64 workspace_bytes = 0;
  // The arrays that are results and start with a value. The call's last operands hold those.
  std::vector<std::size_t> updated;
};

// A program stays until the process ends, since any executable may still name it.
void add_program(Int64 key, Program program);

Result<Program*> find_program(Int64 key);

// Adds the program that a recipe describes, and returns the key that it chose.
using Builder = Result<Int64> (*)(std::string_view recipe);
void set_builder(Builder builder);

// For a call that was lowered in another process.
Result<Program*> build_program(Int64 key, std::string_view recipe);

}  // namespace shoal::op
