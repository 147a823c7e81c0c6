#include "runtime/program/program.h"

namespace shoal::op {
namespace {

std::atomic<Builder> current_builder;

// Never destroyed, since the host may still be running programs while the process exits.
Memo<Int64, Program>& programs() {
  static auto* const table = new Memo<Int64, Program>;
  return *table;
}

}  // namespace

void add_program(Int64 key, Program program) {
  static_cast<void>(programs().get(key, [&]() -> Result<Program> { return std::move(program); }));
}

Result<Program*> find_program(Int64 key) {
  return programs().get(key, []() -> Result<Program> {
    return error("this process has not compiled the kernel. An executable that has a fused or ",
                 "Triton kernel runs only after the same function has been lowered here");
  });
}

void set_builder(Builder builder) { current_builder = builder; }

Result<Program*> build_program(Int64 key, std::string_view recipe) {
  if (const Builder build = current_builder) {
    const Result<Int64> own_key = build(recipe);
    if (!own_key) return own_key.error();
    if (const Result<Program*> built = find_program(*own_key)) add_program(key, **built);
  }
  return find_program(key);
}

}  // namespace shoal::op
