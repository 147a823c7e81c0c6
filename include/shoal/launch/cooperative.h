// The drivers for items that several threads of a GPU share.
//
// Each lays out scratch, and calls `function(scope, task)` for its part of the batch. The scope is
// a solver or a team::Context, and the task makes the views.
#pragma once

#include "shoal/launch/arguments.h"
#include "shoal/launch/global_view.h"
#include "shoal/scope/team/gpu.h"

namespace shoal::launch {

template <int kLanes, int kTogether = 1, bool kIsInWave = kLanes <= wave::kWidth>
struct TeamOf : team::BlockTeam<kLanes, kTogether> {};
template <int kLanes, int kTogether>
struct TeamOf<kLanes, kTogether, true> : team::WaveTeam<kLanes, kTogether> {};

// The items of a wave or of a block, and a slice of their right-hand sides.
template <int kLanes, bool kIsOnChip = true>
class Task {
  template <class T>
  using View = GlobalView<T, TeamOf<kLanes>, kIsOnChip>;
  static constexpr int kItems = View<int>::kItems;

 public:
  // A slice is a multiple of `grain` right-hand sides. 0 is for tasks that never have one.
  SHOAL_INLINE Task(const Arguments& args, Int64 index, int grain, int scratch_stride = 0)
      : all_columns_(args.columns), columns_(args.columns), scratch_stride_(scratch_stride) {
    if (grain > 0 && args.slices > 1) {
      // Only a small batch has slices. Dividing in 32 bits keeps the results in uniform registers.
      const auto slices = static_cast<unsigned>(args.slices);
      const auto grains = static_cast<unsigned>((args.columns - 1) / grain + 1);
      const unsigned slice = static_cast<unsigned>(index) % slices;
      // The longer slices come first, so that they start first.
      const unsigned longer = grains % slices;
      const Int64 width = Int64{grains / slices + (slice < longer ? 1 : 0)} * grain;
      first_column_ = Int64{grains / slices * slice + (slice < longer ? slice : longer)} * grain;
      columns_ = args.columns - first_column_ < width ? args.columns - first_column_ : width;
      index = static_cast<unsigned>(index) / slices;
    }
    first_ = index * kItems;
    const Int64 left = args.batch - first_;
    count_ = left < kItems ? static_cast<int>(left) : kItems;
  }

  SHOAL_INLINE bool is_empty() const { return count_ <= 0; }

  template <class T>
  SHOAL_INLINE View<T> view(auto* array, Int64 rows, Int64 columns) const {
    const Int64 size = rows * columns;
    return {{static_cast<T*>(array) + first_ * size, rows, columns}, size, count_, scratch_stride_};
  }

  // This task's part of the right-hand sides or the solutions, of `length` entries each.
  template <class T>
  SHOAL_INLINE View<T> sides(auto* array, Int64 length, Layout layout) const {
    const bool are_rows = layout == Layout::kRows;
    const auto all =
        view<T>(array, are_rows ? all_columns_ : length, are_rows ? length : all_columns_);
    return some_sides(all, layout, first_column_, columns_);
  }

  // Every slice finds the same status, and the first stores it.
  SHOAL_INLINE View<int> status(void* array) const {
    const bool is_wanted = array != nullptr && first_column_ == 0;
    return {{static_cast<int*>(array) + (is_wanted ? first_ : 0)}, 1, is_wanted ? count_ : 0, 0};
  }

 private:
  Int64 first_;
  Int64 first_column_ = 0;
  Int64 all_columns_;
  Int64 columns_;
  int count_;
  int scratch_stride_;
};

// For a group::Solver. The grid has a wave for each task.
template <class Solver, int kWavesPerBlock, bool kHasSlices>
SHOAL_INLINE void run_groups(const Arguments& args, auto function) {
  const Task<Solver::kLanes> task(args, wave::index<kWavesPerBlock>(),
                                  kHasSlices ? Solver::kLanes : 0);
  if (task.is_empty()) return;
  function(Solver(wave::shared_memory<typename Solver::Scratch, kWavesPerBlock>()), task);
}

// For a block::Solver. There are fewer blocks than tasks if each needs a part of the workspace.
// `kGrain` is never 0: NVRTC would then step addresses from task to task, and split wide stores.
template <class Solver, int kGrain>
SHOAL_INLINE void run_blocks(const Arguments& args, auto function) {
  using T = typename Solver::Value;
  T* shared = static_cast<T*>(block::dynamic_memory());
  SHOAL_NO_UNROLL
  for (Int64 index = block::index(); index < args.batch * args.slices; index += block::count()) {
    T* copy = Solver::kIsOnChip
                  ? shared
                  : static_cast<T*>(args.workspace) + block::index() * Solver::kCopyEntries;
    function(Solver(block::shared_memory<typename Solver::Scratch>(), copy, shared),
             Task<Solver::kLanes>(args, index, kGrain));
    block::sync();
  }
}

// For an operation that is written for teams. Matrices that are not on chip are in the workspace,
// and then a block is one team. `kGrain` is as for a Task.
template <class T, Spec kSpec, team::Footprint kFootprint, class Team, int kThreads, bool kIsOnChip,
          int kGrain = 0>
SHOAL_INLINE void run_teams(const Arguments& args, auto function) {
  constexpr int kLanes = Team::kLanes;
  constexpr int kStride = kThreads == kLanes ? 0 : kFootprint.stride(kLanes);
  constexpr int kTaskThreads = GlobalView<T, Team, kIsOnChip>::kThreads;
  constexpr int kTasks = kThreads / kTaskThreads;
  static_assert(kThreads == kLanes || (kIsOnChip && kLanes <= wave::kWidth));
  constexpr Spec kCopy = kSpec;
  SHOAL_NO_UNROLL
  for (Int64 index = block::index() * kTasks + (kTasks == 1 ? 0 : block::thread() / kTaskThreads);;
       index += block::count() * kTasks) {
    const Task<kLanes, kIsOnChip> task(args, index, kGrain, kStride);
    if (task.is_empty()) return;
    T* shared = static_cast<T*>(block::dynamic_memory()) + block::thread() / kLanes * kStride;
    T* matrices =
        kIsOnChip ? shared : static_cast<T*>(args.workspace) + block::index() * kFootprint.matrices;
    using Sized = team::Sized<Team, kSpec, kIsOnChip>;
    function(
        team::Context<Sized, T>{kCopy, matrices, shared + (kIsOnChip ? kFootprint.matrices : 0)},
        task);
  }
}

}  // namespace shoal::launch
