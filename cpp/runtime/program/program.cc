#include "runtime/program/program.h"

namespace shoal::op {
namespace {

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
    return error("this process has not compiled the kernel. An executable that calls a shoal.Op ",
                 "runs only after the same function has been lowered here");
  });
}

}  // namespace shoal::op
