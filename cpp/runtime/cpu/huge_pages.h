// Cheaper first writes to a large result.
#pragma once

#include <sys/mman.h>

#include <cstdint>

namespace shoal::cpu {

// From this size glibc maps fresh memory for every allocation, and faulting that in by small pages
// takes as long as a factorization. The advice is for an array that is about to be written whole.
inline void prefer_huge_pages(void* array, std::uintptr_t bytes) {
  constexpr std::uintptr_t kFreshBytes = (32 << 20) - 8192;  // less its header and rounding
  constexpr std::uintptr_t kPageBytes = 2 << 20;
  if (bytes < kFreshBytes) return;
  const std::uintptr_t skipped = -reinterpret_cast<std::uintptr_t>(array) % kPageBytes;
  // A kernel that refuses costs only time.
  madvise(static_cast<char*>(array) + skipped, (bytes - skipped) / kPageBytes * kPageBytes,
          MADV_HUGEPAGE);
}

}  // namespace shoal::cpu
