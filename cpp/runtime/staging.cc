#include "runtime/staging.h"

#include <algorithm>
#include <bit>

#include "common/arithmetic.h"

namespace shoal {
namespace {

// As XLA aligns its own buffers.
constexpr Int64 kScratchAlignment = 256;

Int64 address(Buffer buffer) { return std::bit_cast<Int64>(buffer.data); }

Int64 padded_bytes(Buffer buffer) {
  return divide_up(buffer.bytes, kScratchAlignment) * kScratchAlignment;
}

bool starts_elsewhere(Buffer buffer) {
  return buffer.start != nullptr && buffer.start != buffer.data;
}

bool overlap(Buffer a, Buffer b) {
  return std::max(address(a), address(b)) < std::min(address(a) + a.bytes, address(b) + b.bytes);
}

}  // namespace

Result<Staging> Staging::plan(std::span<const Buffer> buffers) {
  Staging staging;
  staging.has_start_elsewhere_ = std::ranges::any_of(buffers, starts_elsewhere);
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].bytes > 0 && address(buffers[i]) % kChunkBytes != 0) staging.add(i, buffers[i]);
  }
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      const Buffer a = buffers[i];
      const Buffer b = buffers[j];
      if (!(a.is_result || b.is_result) || !overlap(a, b)) continue;
      if (a.is_result && b.is_result) return error("two of its results share memory");
      if (staging.has(i) || staging.has(j)) continue;
      const std::size_t smaller = a.bytes < b.bytes ? i : j;
      staging.add(smaller, buffers[smaller]);
    }
  }
  return staging;
}

Staging::Transfers Staging::redirect(std::span<Buffer> buffers, void* scratch) const {
  Transfers transfers;
  auto* next = static_cast<char*>(scratch);
  for (const std::size_t index : staged_) {
    Buffer& buffer = buffers[index];
    if (buffer.is_result) {
      transfers.after.push_back({.to = buffer.data, .from = next, .bytes = buffer.bytes});
    } else {
      transfers.before.push_back({.to = next, .from = buffer.data, .bytes = buffer.bytes});
    }
    buffer.data = next;
    next += padded_bytes(buffer);
  }
  for (const Buffer& buffer : buffers) {
    if (starts_elsewhere(buffer))
      transfers.before.push_back({.to = buffer.data, .from = buffer.start, .bytes = buffer.bytes});
  }
  return transfers;
}

bool Staging::has(std::size_t index) const { return std::ranges::count(staged_, index) > 0; }

void Staging::add(std::size_t index, Buffer buffer) {
  staged_.push_back(index);
  bytes_ += padded_bytes(buffer);
}

}  // namespace shoal
