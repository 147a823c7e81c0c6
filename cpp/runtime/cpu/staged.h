// Runs a kernel on the CPU, between the copies that its buffers need.
#pragma once

#include <cstring>

#include "runtime/staging.h"

namespace shoal::cpu {

// Calls `run` once `buffers` are aligned and apart, for which it may change where they point.
template <class Run>
Status run_staged(std::span<Buffer> buffers, Run run) {
  const Result<Staging> staging = Staging::plan(buffers);
  if (!staging) return staging.error();
  if (!staging->has_transfers()) return run();

  const auto copy_all = [](std::span<const launch::Copy> copies) {
    for (const auto& [to, from, bytes] : copies) {
      std::memcpy(to, from, static_cast<std::size_t>(bytes));
    }
  };
  std::vector<Chunk<char, kChunkBytes>> scratch(staging->bytes() / kChunkBytes);
  const Staging::Transfers transfers = staging->redirect(buffers, scratch.data());
  copy_all(transfers.before);
  Status status = run();
  if (status) copy_all(transfers.after);
  return status;
}

}  // namespace shoal::cpu
