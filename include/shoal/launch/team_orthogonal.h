// The orthogonal factorizations on a GPU, with a team for each matrix.
#pragma once

#include "shoal/launch/orthogonal.h"
#include "shoal/scope/team/gpu.h"

namespace shoal::launch {

template <bool kIsInWave, int kLanes, int kTogether>
struct TeamOf : team::BlockTeam<kLanes, kTogether> {};
template <int kLanes, int kTogether>
struct TeamOf<true, kLanes, kTogether> : team::WaveTeam<kLanes, kTogether> {};

// The cooperating threads are a wave, or a block that is one team. They move all their
// matrices together, so that adjacent threads touch adjacent addresses.
//
// Matrices that are not on chip are in the workspace. Then a block is one team.
template <class T, team::Job kJob, int kLanes, int kTogether, int kThreads, bool kIsOnChip>
class TeamLoader {
  static constexpr int kCooperating = kLanes > wave::kWidth ? kLanes : wave::kWidth;
  static constexpr int kTeams = kCooperating / kLanes;
  static constexpr int kScratchSize = kJob.scratch_size(sizeof(T) != sizeof(RealOf<T>), kLanes);
  static_assert(kThreads == kLanes || (kIsOnChip && kCooperating == wave::kWidth));

 public:
  using Team = TeamOf<kLanes <= wave::kWidth, kLanes, kTogether>;
  using Stored = T;
  using Value = T;

  // Calls `work(loader)` for each chunk of the batch that these threads take.
  template <class Work>
  static SHOAL_INLINE void for_each(const Arguments& args, Work work) {
    constexpr int kBlockTeams = kThreads / kLanes;
    SHOAL_NO_UNROLL
    for (Int64 first = block::index() * kBlockTeams + first_team(); first < args.batch;
         first += block::count() * kBlockTeams) {
      work(TeamLoader(args, first));
    }
  }

  SHOAL_INLINE team::Scratch<T> scratch() const { return scratch_of(block::thread() / kLanes); }

  // Teams past the batch's end get zeros, which need no iteration.
  template <class Target>
  SHOAL_INLINE void load(const T* array, Window window, Target target) const {
    for_each_entry(window, [&](team::Scratch<T> scratch, int i, int j, bool exists, Int64 offset) {
      T& entry = target(scratch, i, j);
      if (!exists) {
        entry = T(0);
      } else if constexpr (kIsOnChip) {
        wave::start_copy(&entry, array + offset);
      } else {
        entry = array[offset];
      }
    });
    if constexpr (kIsOnChip) wave::finish_copies();
    Team::sync();
  }

  template <class Entry, class Function>
  SHOAL_INLINE void store(Entry* array, Window window, Function value) const {
    for_each_entry(window, [&](team::Scratch<T> scratch, int i, int j, bool exists, Int64 offset) {
      if (exists) array[offset] = value(scratch, i, j);
    });
    Team::sync();
  }

 private:
  SHOAL_INLINE TeamLoader(const Arguments& args, Int64 first)
      : workspace_(static_cast<T*>(args.workspace)),
        first_(first),
        count_(args.batch - first < kTeams ? static_cast<int>(args.batch - first) : kTeams) {}

  static SHOAL_INLINE int first_team() {
    return kThreads == kCooperating ? 0 : block::thread() / kCooperating * kTeams;
  }

  SHOAL_INLINE team::Scratch<T> scratch_of(int team_in_block) const {
    constexpr team::Job kCopy = kJob;
    T* shared = static_cast<T*>(block::dynamic_memory());
    if constexpr (kIsOnChip) {
      shared += kThreads == kLanes ? 0 : team_in_block * kScratchSize;
      return {kCopy, shared, shared + kCopy.matrix_size()};
    } else {
      return {kCopy, workspace_ + block::index() * kCopy.matrix_size(), shared};
    }
  }

  template <class Visit>
  SHOAL_INLINE void for_each_entry(Window window, Visit visit) const {
    const auto columns = static_cast<unsigned>(window.columns);
    const auto rows = static_cast<unsigned>(window.rows);
    const Int64 start = first_ * window.rows * window.row_length + window.first_column;
    SHOAL_UNROLL_SOME
    for (unsigned k = static_cast<unsigned>(block::thread()) % kCooperating;
         k < kTeams * rows * columns; k += kCooperating) {
      const unsigned line = k / columns;
      const auto member = static_cast<int>(kTeams == 1 ? 0 : line / rows);
      const Int64 offset =
          window.row_length == window.columns ? k : line * window.row_length + k % columns;
      visit(scratch_of(first_team() + member), static_cast<int>(line - member * rows),
            static_cast<int>(k % columns), member < count_, start + offset);
    }
  }

  T* workspace_;
  Int64 first_;
  int count_;
};

}  // namespace shoal::launch
