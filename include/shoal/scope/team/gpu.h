// The teams of a GPU. See team.h.
#pragma once

#include "shoal/scope/group/group.h"
#include "shoal/scope/team/team.h"

namespace shoal::team {

// Part of a wave, or all of one.
template <int kLaneCount, int kCount = 1>
struct WaveTeam {
  static constexpr int kLanes = kLaneCount;
  static constexpr int kTogether = kCount;
  using Lanes = group::Group<kLanes>;

  static SHOAL_INLINE int lane() { return Lanes::lane(); }
  static SHOAL_INLINE void sync() { wave::sync(); }
  static SHOAL_INLINE bool any(bool condition) { return wave::any(condition); }
  static SHOAL_INLINE int max(int index) { return Lanes::max(index); }

  template <class R>
  static SHOAL_INLINE R sum(R x) {
    return Lanes::reduce(x, [](R a, R b) { return a + b; });
  }
};

// Its reductions have a few words of shared memory, which are free again when they return.
template <int kLaneCount, int kCount = 1>
struct BlockTeam {
  static constexpr int kLanes = kLaneCount;
  static constexpr int kTogether = kCount;

  static SHOAL_INLINE int lane() { return block::thread(); }
  static SHOAL_INLINE void sync() { block::sync(); }
  static SHOAL_INLINE bool any(bool condition) { return condition; }

  static SHOAL_INLINE int max(int index) {
    return across_waves(Wave::max(index), [](int a, int b) { return shoal::max(a, b); });
  }

  template <class R>
  static SHOAL_INLINE R sum(R x) {
    return across_waves(Wave::sum(x), [](R a, R b) { return a + b; });
  }

 private:
  using Wave = WaveTeam<wave::kWidth>;
  static constexpr int kWaves = kLanes / wave::kWidth;

  template <class T>
  struct Partials {
    T of_wave[kWaves];
  };

  template <class T, class Combine>
  static SHOAL_INLINE T across_waves(T value, Combine combine) {
    T* partials = block::shared_memory<Partials<T>>().of_wave;
    if (wave::lane() == 0) partials[block::thread() / wave::kWidth] = value;
    sync();
    value = partials[0];
    SHOAL_UNROLL
    for (int w = 1; w < kWaves; ++w) value = combine(value, partials[w]);
    sync();
    return value;
  }
};

// A team that knows the sizes at compile time. If its scratch is in shared memory, aligned to its
// lanes' words, then its algorithms may hold the matrix in registers.
template <class Team, Spec kSizes, bool kIsOnChip = true>
struct Sized : Team {
  static constexpr Spec kSpec = kSizes;
  static constexpr bool kMayHold = kIsOnChip;
  // No other team keeps step with it, so it may branch on its own values.
  static constexpr bool kIsAlone = Team::kLanes >= wave::kWidth;
  template <int kCount>
  using Adjacent = WaveTeam<kCount>;
  using InWave = Adjacent<(Team::kLanes < wave::kWidth ? Team::kLanes : wave::kWidth)>;

  // For a team that has its block to itself.
  template <class Storage>
  static SHOAL_INLINE Storage& shared_memory() {
    return block::shared_memory<Storage>();
  }
};

}  // namespace shoal::team
