// A wave's matrices in shared memory.
//
// Global memory wants the whole wave to read consecutive addresses, and a lane wants whole rows.
// A tile stands between the two, laid out so that both sides move wide, conflict-free chunks.
#pragma once

#include "shoal/group/group.h"

namespace shoal::group {

constexpr int kWidestAccess = 16;  // bytes
constexpr int kBankCycle = 128;    // bytes after which shared memory's banks repeat

// `kLength` values that one instruction moves.
template <class T, int kLength>
struct alignas(kLength * sizeof(T)) Chunk {
  T value[kLength];
};

// The longest chunk that divides a run of `kRun` values.
template <class T, int kRun>
constexpr int kChunkLength =
    (kRun & -kRun) * sizeof(T) < kWidestAccess ? (kRun & -kRun) : kWidestAccess / sizeof(T);

// One kRows x kColumns matrix for each group of `kLanes` lanes.
template <class T, int kRows, int kColumns, int kLanes>
class Tile {
  static constexpr int kMatrices = Group<kLanes>::kPerWave;
  static constexpr int kSize = kRows * kColumns;

  // Lanes that read the same chunk of successive rows meet no conflict if rows are an odd number
  // of chunks apart. Only rows made of the widest chunks can be an even number long.
  static constexpr int kRowChunk = kChunkLength<T, kColumns>;
  static constexpr bool kPadded = kRowChunk * sizeof(T) == kWidestAccess;
  static constexpr int kCycle = kBankCycle / sizeof(T);
  static constexpr int kRowStride = (kColumns / kRowChunk | 1) * kRowChunk;

  // The next group's rows carry on in the banks where this group's lanes end.
  static constexpr int kMatrixStride =
      kRows * kRowStride + (kPadded && kLanes < kBankCycle / kWidestAccess
                                ? ((kLanes - kRows) * kRowStride) & (kCycle - 1)
                                : 0);
  static constexpr int kCopyChunk = kChunkLength<T, kMatrices * kSize>;

 public:
  // Starts to read `count` consecutive matrices. They are there after wave::finish_copies().
  SHOAL_INLINE void fetch(const T* global, int count) {
    for_each_chunk(count, [&]<class C>(C* shared, int offset) {
      wave::start_copy(shared, reinterpret_cast<const C*>(global + offset));
    });
  }

  // Writes `count` consecutive matrices, once every lane has finished with the tile.
  SHOAL_INLINE void flush(T* global, int count) {
    wave::sync();
    for_each_chunk(count, [&]<class C>(C* shared, int offset) {
      *reinterpret_cast<C*>(global + offset) = *shared;
    });
  }

  // Row i of the calling lane's matrix.
  SHOAL_INLINE T* row(int i) {
    return data_ + Group<kLanes>::index() * kMatrixStride + i * kRowStride;
  }

  // Reads at least the columns in [kFirst, kEnd).
  template <int kFirst = 0, int kEnd = kColumns>
  SHOAL_INLINE void read_row(int i, T (&values)[kColumns]) {
    const auto* chunks = reinterpret_cast<const Chunk<T, kRowChunk>*>(row(i));
    SHOAL_UNROLL
    for (int c = kFirst / kRowChunk; c * kRowChunk < kEnd; ++c) {
      const Chunk<T, kRowChunk> chunk = chunks[c];
      SHOAL_UNROLL
      for (int j = 0; j < kRowChunk; ++j) values[c * kRowChunk + j] = chunk.value[j];
    }
  }

  // Writes at least the columns from kFirst on.
  template <int kFirst = 0>
  SHOAL_INLINE void write_row(int i, const T (&values)[kColumns]) {
    auto* chunks = reinterpret_cast<Chunk<T, kRowChunk>*>(row(i));
    SHOAL_UNROLL
    for (int c = kFirst / kRowChunk; c < kColumns / kRowChunk; ++c) {
      Chunk<T, kRowChunk> chunk;
      SHOAL_UNROLL
      for (int j = 0; j < kRowChunk; ++j) chunk.value[j] = values[c * kRowChunk + j];
      chunks[c] = chunk;
    }
  }

 private:
  // Where the value at `offset` from the first matrix's start is kept.
  SHOAL_INLINE T* locate(unsigned offset) {
    if constexpr (!kPadded) return data_ + offset;
    return data_ + offset + offset / kColumns * (kRowStride - kColumns) +
           offset / kSize * (kMatrixStride - kRows * kRowStride);
  }

  template <class Visit>
  SHOAL_INLINE void for_each_chunk(int count, Visit visit) {
    if (count == kMatrices) {
      SHOAL_UNROLL
      for (int start = 0; start < kMatrices * kSize; start += wave::kWidth * kCopyChunk) {
        const int offset = start + wave::lane() * kCopyChunk;
        if (offset < kMatrices * kSize) {
          visit(reinterpret_cast<Chunk<T, kCopyChunk>*>(locate(offset)), offset);
        }
      }
    } else {
      // The batch's last wave, whose data may end inside a chunk.
      SHOAL_NO_UNROLL
      for (int offset = wave::lane(); offset < count * kSize; offset += wave::kWidth) {
        visit(locate(offset), offset);
      }
    }
  }

  alignas(kWidestAccess) T data_[kMatrices * kMatrixStride];
};

}  // namespace shoal::group
