// What a fused kernel needs when a group of a GPU's lanes shares each item.
//
// The groups of a wave keep step, as the cooperative solvers require: they all run a loop until the
// last has finished, and those that have finished store nothing.
#pragma once

#include "shoal/fuse/calls.h"
#include "shoal/linalg/solver/group.h"
#include "shoal/scope/team/gpu.h"

namespace shoal::fuse {

using wave::any;

// One group's place in the grid, and its memory.
template <int kLanes>
struct Seat {
  char* on_chip;
  char* workspace;
  char* scratch;  // its wave's, for solvers
  bool has_item;  // A group past the batch's end repeats the last item, but for its results.

  static SHOAL_INLINE int lane() { return group::Group<kLanes>::lane(); }

  template <class T>
  SHOAL_INLINE T* in_shared_memory(int offset) const {
    return reinterpret_cast<T*>(on_chip + offset);
  }
  template <class T>
  SHOAL_INLINE T* in_workspace(Int64 offset) const {
    return reinterpret_cast<T*>(workspace + offset);
  }
};

// Calls `function(item, seat)` for each of this group's items. Sizes are in bytes for one group.
template <int kLanes, int kThreads, int kOnChip, int kScratch, Int64 kWorkspace>
SHOAL_INLINE void run_groups(Int64 count, void* workspace, auto function) {
  constexpr int kGroups = kThreads / kLanes;
  constexpr int kPerWave = wave::kWidth / kLanes;
  const int group = static_cast<int>(static_cast<unsigned>(block::thread()) / kLanes);
  const int leader = kGroups == kPerWave ? 0 : group / kPerWave * kPerWave;
  char* shared = static_cast<char*>(block::dynamic_memory());
  SHOAL_NO_UNROLL
  for (Int64 first = block::index() * kGroups; first + leader < count;
       first += block::count() * kGroups) {
    const bool has_item = first + group < count;
    function(has_item ? first + group : count - 1,
             Seat<kLanes>{
                 shared + kGroups * kScratch + group * kOnChip,
                 static_cast<char*>(workspace) + (block::index() * kGroups + group) * kWorkspace,
                 shared + leader * kScratch, has_item});
    if constexpr (kWorkspace == 0) return;  // Then the grid covers the batch.
  }
}

template <class T>
SHOAL_INLINE T exchange(T x, int mask) {
  if constexpr (sizeof(T) < 4) {
    return static_cast<T>(wave::shuffle_xor(static_cast<int>(x), mask));
  } else {
    auto words = bit_cast<group::Words<T>>(x);
    SHOAL_UNROLL
    for (int& word : words.word) word = wave::shuffle_xor(word, mask);
    return bit_cast<T>(words);
  }
}

// With its sizes known, a buffer moves to and from a solver's tile in whole chunks.
template <class T, int kRows, int kColumns, int kLanes>
struct GroupView : View<T, team::WaveTeam<kLanes>> {
  using Base = View<T, team::WaveTeam<kLanes>>;
  using Base::fetch;
  using Base::flush;

  template <class V>
  SHOAL_INLINE void fetch(group::Tile<V, kRows, kColumns, kLanes>& tile) const {
    for_each_chunk(tile, []<class C>(C* in_tile, C* own) { *in_tile = *own; });
  }
  template <Triangle>
  SHOAL_INLINE void fetch_triangle(auto& tile) const {
    fetch(tile);
  }
  template <class V>
  SHOAL_INLINE void flush(group::Tile<V, kRows, kColumns, kLanes>& tile) const {
    wave::sync();
    for_each_chunk(tile, []<class C>(C* in_tile, C* own) { *own = *in_tile; });
  }

 private:
  SHOAL_INLINE void for_each_chunk(auto& tile, auto visit) const {
    constexpr int kLength = kChunkLength<T, kColumns>;
    using Wide = Chunk<T, kLength>;
    SHOAL_UNROLL
    for (int first = 0; first < kRows * kColumns; first += kLanes * kLength) {
      const unsigned index = first + group::Group<kLanes>::lane() * kLength;
      if (index < kRows * kColumns) {
        visit(reinterpret_cast<Wide*>(tile.row(index / kColumns) + index % kColumns),
              reinterpret_cast<Wide*>(this->data + index));
      }
    }
    wave::sync();
  }
};

template <int kRows, int kColumns, class T, int kLanes>
SHOAL_INLINE GroupView<T, kRows, kColumns, kLanes> view(T* data, Seat<kLanes> /*seat*/) {
  return {{{data, kRows, kColumns}}};
}

// The steps that share one loop body, which keeps a large solver quick to compile.
template <int N>
constexpr int kPanel = N > 16 ? 4 : 1;

// A buffer that is read as a group::Tile is.
template <class T, int kRows, int kColumns, int kLanes>
struct DenseTile {
  const T* data;

  SHOAL_INLINE const T* row(int i) const { return data + i * kColumns; }
  template <int kFirst = 0, int kEnd = kColumns>
  SHOAL_INLINE void read_row(int i, T (&values)[kColumns]) const {
    load_vector_range<kColumns, kFirst, kEnd>(row(i), values);
  }
};

// A triangular solve only reads its matrix, so that can stay where it is.
template <class T, Spec kSpec, int kLanes>
struct InPlaceSolver {
  static SHOAL_INLINE void prefetch(auto /*b*/) {}

  template <Triangles kTriangles>
  static SHOAL_INLINE void trsm(auto a, auto b, auto x) {
    constexpr Trsms kTrsms = triangular_trsms(kTriangles, kSpec.options);
    using Slot = group::Slots<kSpec.n, kLanes>;
    DenseTile<T, kSpec.n, kSpec.n, kLanes> tile{a.data};
    if constexpr (kSpec.k == 1) {
      T own[Slot::kCount];
      SHOAL_UNROLL
      for (int s = 0; s < Slot::kCount; ++s) own[s] = b.data[Slot::row_or_last(s)];
      group::substitute<kTrsms.trsm[0]>(tile, own);
      if constexpr (kTrsms.count == 2) group::substitute<kTrsms.trsm[1]>(tile, own);
      SHOAL_UNROLL
      for (int s = 0; s < Slot::kCount; ++s) {
        if (Slot::exists(s)) x.data[Slot::row(s)] = own[s];
      }
    } else {
      group::InOrder order;
      group::solve_columns<kTrsms, kSpec.options.layout, kPanel<kSpec.n>>(tile, order, b, x);
    }
  }
};

// With no `kScratch`, the operation must be a triangular solve.
template <class Operation, Spec kSpec, class T, int kScratch, int kLanes>
SHOAL_INLINE void run_solver_together(Seat<kLanes> seat, auto... views) {
  if constexpr (kScratch == 0) {
    Operation::run(InPlaceSolver<T, kSpec, kLanes>(), views...);
  } else {
    using Solver = group::Solver<T, kSpec, kLanes, kPanel<kSpec.n>>;
    using Scratch = typename Solver::Scratch;
    static_assert(int{sizeof(Scratch)} <= kScratch * (wave::kWidth / kLanes));
    Operation::run(Solver(*reinterpret_cast<Scratch*>(seat.scratch)), views...);
  }
}

template <class Operation, Spec kSpec, int kScratch, class T, int kLanes>
SHOAL_INLINE void run_team_together(Seat<kLanes> /*seat*/, T* scratch, auto... views) {
  constexpr team::Footprint kSize = Operation::footprint(kSpec, !Floating<T>);
  static_assert(kSize.matrices + kSize.vectors <= kScratch);
  Operation::run(team::Context<team::WaveTeam<kLanes>, T>{kSpec, scratch, scratch + kSize.matrices},
                 views...);
}

}  // namespace shoal::fuse
