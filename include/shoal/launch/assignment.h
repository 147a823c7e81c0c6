// Which part of the batch a wave works on.
#pragma once

#include "shoal/core/options.h"
#include "shoal/launch/arguments.h"
#include "shoal/scope/group/tile.h"

namespace shoal::launch {

// Everything that a kernel is specialised for.
template <class Type, int kSize, int kColumnCount, Options kVariant, int kLaneCount, int kWaveCount,
          int kPanelWidth>
struct Specialisation {
  using T = Type;
  static constexpr int N = kSize;
  static constexpr int kColumns = kColumnCount;  // of b; 0 leaves it to run time
  static constexpr Options kOptions = kVariant;
  static constexpr int kLanes = kLaneCount;  // that share a matrix
  static constexpr int kWavesPerBlock = kWaveCount;
  static constexpr int kPanel = kPanelWidth;  // elimination steps that share one loop body
};

enum class Use : unsigned char { kMatrix, kRightHandSides, kPivots, kPermutation };

// Consecutive matrices, one for each group of the wave, and a slice of their right-hand sides.
template <class Spec>
class Assignment {
  using Lanes = group::Group<Spec::kLanes>;

 public:
  SHOAL_INLINE explicit Assignment(const Arguments& args) {
    Int64 index = wave::index<Spec::kWavesPerBlock>();
    if (Spec::kColumns == 0 && args.slices > 1) {
      slice_ = index % args.slices;
      index /= args.slices;
    }
    first_ = index * Lanes::kPerWave;
    const Int64 left = args.batch - first_;
    count_ = left < Lanes::kPerWave ? static_cast<int>(left) : Lanes::kPerWave;
  }

  SHOAL_INLINE bool is_empty() const { return count_ <= 0; }
  SHOAL_INLINE Int64 slice() const { return slice_; }

  // Groups past the batch's end keep step with the others, but must not touch global memory.
  SHOAL_INLINE bool has_matrix() const { return Lanes::index() < count_; }
  SHOAL_INLINE Int64 matrix() const { return first_ + Lanes::index(); }

  // The wave's own shared memory for `kUse`. Only what a kernel asks for is allocated.
  template <Use kUse, class Storage>
  static SHOAL_INLINE Storage& shared() {
    struct Tagged {
      Storage storage;
    };
    return wave::shared_memory<Tagged, Spec::kWavesPerBlock>().storage;
  }

  template <class T, int kRows, int kColumns>
  SHOAL_INLINE void fetch(group::Tile<T, kRows, kColumns, Spec::kLanes>& tile,
                          const void* array) const {
    tile.fetch(static_cast<const T*>(array) + first_ * kRows * kColumns, count_);
  }

  template <class T, int kRows, int kColumns>
  SHOAL_INLINE void flush(group::Tile<T, kRows, kColumns, Spec::kLanes>& tile, void* array) const {
    tile.flush(static_cast<T*>(array) + first_ * kRows * kColumns, count_);
  }

  // Where groups of lanes keep their matrices.
  static SHOAL_INLINE auto& matrix_tile() {
    return shared<Use::kMatrix, group::Tile<typename Spec::T, Spec::N, Spec::N, Spec::kLanes>>();
  }

  // Also completes the fetches begun before it.
  SHOAL_INLINE auto& load_matrix_tile(const Arguments& args) const {
    fetch(matrix_tile(), args.operands[0]);
    wave::finish_copies();
    return matrix_tile();
  }

  // The same for the triangle that the options name. Memory moves 32 bytes or more at a time, so
  // short rows are read whole.
  SHOAL_INLINE void load_triangle(const Arguments& args) const {
    using T = typename Spec::T;
    if constexpr (Spec::N * sizeof(T) < 64) {
      fetch(matrix_tile(), args.operands[0]);
    } else {
      matrix_tile().template fetch_triangle<Spec::kOptions.triangle>(
          static_cast<const T*>(args.operands[0]) + first_ * Spec::N * Spec::N, count_);
    }
    wave::finish_copies();
  }

  // Stores the group's value in an array with one for each matrix, if that array is wanted.
  template <class T>
  SHOAL_INLINE void store_scalar(void* array, T value) const {
    if (array != nullptr && has_matrix() && Lanes::lane() == 0 && slice_ == 0) {
      static_cast<T*>(array)[matrix()] = value;
    }
  }

 private:
  Int64 first_ = 0;
  Int64 slice_ = 0;
  int count_ = 0;
};

}  // namespace shoal::launch
