// Gives a kernel the buffers that it assumes: aligned, and with no result over an operand.
//
// XLA can fuse the slice before a call, and the update after it, and then passes parts of larger
// arrays. A buffer that is no use as it is gets a place in scratch memory, which is filled before
// the kernel or copied out after it.
#pragma once

#include <span>
#include <vector>

#include "common/result.h"
#include "shoal/launch/copies.h"

namespace shoal {

struct Buffer {
  void* data;
  Int64 bytes;
  bool is_result;
  // For a result that the kernel also reads: where its first value is. Usually that is `data`.
  const void* start = nullptr;
};

class Staging {
 public:
  // Fails if two results overlap, since nothing says which of them should be left.
  static Result<Staging> plan(std::span<const Buffer> buffers);

  bool has_transfers() const { return bytes_ > 0 || has_start_elsewhere_; }
  // The scratch memory that it needs: usually none.
  Int64 bytes() const { return bytes_; }

  struct Transfers {
    std::vector<launch::Copy> before;
    std::vector<launch::Copy> after;
  };

  // Points the staged ones among the same `buffers` into `scratch`, which is aligned.
  Transfers redirect(std::span<Buffer> buffers, void* scratch) const;

 private:
  bool has(std::size_t index) const;
  void add(std::size_t index, Buffer buffer);

  std::vector<std::size_t> staged_;
  Int64 bytes_ = 0;
  bool has_start_elsewhere_ = false;
};

}  // namespace shoal
