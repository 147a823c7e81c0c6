// What a fused kernel needs when all the waves of a block share each item.
#pragma once

#include "shoal/fuse/group.h"
#include "shoal/linalg/solver/block.h"

namespace shoal::fuse {

// A solver gets only the first wave up to this size, where barriers cost more than waves save.
constexpr int kLargestForWave = 32;

template <int kLanes>
struct BlockSeat : Buffers {
  static SHOAL_INLINE bool has_item() { return true; }
  static SHOAL_INLINE int lane() { return block::thread(); }
  static SHOAL_INLINE void sync() { block::sync(); }

  // Between waves, all the lanes of each must have the same value.
  template <class T>
  static SHOAL_INLINE T exchange(T x, int mask) {
    if (mask < wave::kWidth) return Seat<wave::kWidth>::exchange(x, mask);
    auto& of_wave = block::shared_memory<T[kLanes / wave::kWidth]>();
    if (wave::lane() == 0) of_wave[lane() / wave::kWidth] = x;
    sync();
    x = of_wave[(lane() ^ mask) / wave::kWidth];
    sync();
    return x;
  }
};

// Calls `function(item, seat)` for each of this block's items.
template <int kLanes, Int64 kWorkspace>
SHOAL_INLINE void run_blocks(Int64 count, void* workspace, auto function) {
  const BlockSeat<kLanes> seat{{static_cast<char*>(block::dynamic_memory()),
                                static_cast<char*>(workspace) + block::index() * kWorkspace}};
  SHOAL_NO_UNROLL
  for (Int64 item = block::index(); item < count; item += block::count()) {
    function(item, seat);
    if constexpr (kWorkspace == 0) return;  // Then the grid covers the batch.
  }
}

template <class T, int kRows, int kColumns, int kLanes>
struct BlockView : View<T, team::BlockTeam<kLanes>> {
  SHOAL_INLINE auto for_wave() const {
    return view<kRows, kColumns>(this->data, Seat<wave::kWidth>{});
  }
};

template <int kRows, int kColumns, class T, int kLanes>
SHOAL_INLINE BlockView<T, kRows, kColumns, kLanes> view(T* data, BlockSeat<kLanes> /*seat*/) {
  return {{{data, kRows, kColumns}}};
}

// `scratch` has `kScratch` bytes. Only a solver that factors needs a copy of its matrix there.
template <class Operation, Spec kSpec, class T, int kScratch, bool kFactors, bool kHasPivots,
          int kLanes>
SHOAL_INLINE void run_solver_together(BlockSeat<kLanes> /*seat*/, T* scratch, auto... views) {
  if constexpr (kSpec.n <= kLargestForWave) {
    const Seat<wave::kWidth> seat{{}, reinterpret_cast<char*>(scratch), true};
    if (block::is_first_wave<kLanes>())
      run_solver_together<Operation, kSpec, T, kScratch>(seat, views.for_wave()...);
  } else {
    constexpr int kWaves = kLanes / wave::kWidth;
    // A few right-hand sides take a wave each, and more a thread each.
    constexpr int kFewColumns = kSpec.k <= 4 ? kSpec.k : 0;
    constexpr int kSolvingWaves = kFewColumns < kWaves ? kFewColumns : kWaves;
    constexpr block::Config kConfig{.threads = kLanes, .solving_waves = kSolvingWaves};
    using Solver = block::Solver<T, kSpec, kConfig, kHasPivots>;
    using Scratch = typename Solver::Scratch;
    constexpr int kCopyAt = (sizeof(Scratch) + kChunkBytes - 1) / kChunkBytes * kChunkBytes;
    static_assert(kCopyAt + (kFactors ? Solver::kCopyEntries * sizeof(T) : 0) <= kScratch);
    auto* copy = reinterpret_cast<T*>(reinterpret_cast<char*>(scratch) + kCopyAt);
    Operation::run(Solver(*reinterpret_cast<Scratch*>(scratch), copy), views...);
  }
}

template <class Operation, Spec kSpec, int kScratch, class T, int kLanes>
SHOAL_INLINE void run_team_together(BlockSeat<kLanes> /*seat*/, T* scratch, auto... views) {
  if constexpr (kSpec.m <= kLargestForWave && kSpec.n <= kLargestForWave) {
    if (block::is_first_wave<kLanes>())
      run_team_on<team::Sized<team::WaveTeam<wave::kWidth>, kSpec>, Operation, kSpec, kScratch>(
          scratch, views.for_wave()...);
  } else {
    run_team_on<team::Sized<team::BlockTeam<kLanes>, kSpec>, Operation, kSpec, kScratch>(scratch,
                                                                                         views...);
  }
}

}  // namespace shoal::fuse
