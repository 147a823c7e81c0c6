// Several copies within a GPU's memory, at any alignment, by one kernel.
#pragma once

#include "shoal/core/chunk.h"

namespace shoal::launch {

struct Copy {
  void* to;
  const void* from;
  Int64 bytes;
};

// What one launch copies.
struct Copies {
  static constexpr int kCapacity = 4;

  Copy copy[kCapacity];  // those that are not needed have no bytes
};

template <class Word>
SHOAL_INLINE void copy_words(const Copy& copy, Int64 thread, Int64 threads) {
  const Int64 count = copy.bytes / static_cast<Int64>(sizeof(Word));
  for (Int64 i = thread; i < count; i += threads) {
    static_cast<Word*>(copy.to)[i] = static_cast<const Word*>(copy.from)[i];
  }
}

// The part of `thread`, among the grid's `threads`.
SHOAL_INLINE void run_copies(const Copies& copies, Int64 thread, Int64 threads) {
  SHOAL_UNROLL
  for (const Copy& copy : copies.copy) {
    const Int64 bits =
        reinterpret_cast<Int64>(copy.to) | reinterpret_cast<Int64>(copy.from) | copy.bytes;
    if (bits % kChunkBytes == 0) {
      copy_words<Chunk<int, kChunkBytes / 4>>(copy, thread, threads);
    } else if (bits % 4 == 0) {
      copy_words<int>(copy, thread, threads);
    } else {
      copy_words<char>(copy, thread, threads);
    }
  }
}

}  // namespace shoal::launch
