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

// Where an item's buffers are.
struct Buffers {
  char* on_chip;
  char* workspace;

  template <class T>
  SHOAL_INLINE T* in_shared_memory(int offset) const {
    return reinterpret_cast<T*>(on_chip + offset);
  }
  template <class T>
  SHOAL_INLINE T* in_workspace(Int64 offset) const {
    return reinterpret_cast<T*>(workspace + offset);
  }
};

// One group's place in the grid.
template <int kLanes>
struct Seat : Buffers {
  char* scratch;  // its wave's, for solvers
  bool is_real;   // A group past the batch's end repeats the last item, but for its results.

  SHOAL_INLINE bool has_item() const { return is_real; }
  static SHOAL_INLINE int lane() { return group::Group<kLanes>::lane(); }
  static SHOAL_INLINE void sync() { wave::sync(); }

  template <class T>
  static SHOAL_INLINE T exchange(T x, int mask) {
    if constexpr (sizeof(T) < 4) {
      return static_cast<T>(exchange(static_cast<int>(x), mask));
    } else {
      return group::Group<kLanes>::exchange(x, mask);
    }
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
                 {shared + kGroups * kScratch + group * kOnChip,
                  static_cast<char*>(workspace) + (block::index() * kGroups + group) * kWorkspace},
                 shared + leader * kScratch,
                 has_item});
    if constexpr (kWorkspace == 0) return;  // Then the grid covers the batch.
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
      if (index < unsigned{kRows * kColumns}) {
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

template <Trsms kTrsms, Layout kLayout, int N, int kLanes, class T>
SHOAL_INLINE void solve_in_place(const T* a, const T* b, T* x, int rows, int columns) {
  DenseTile<T, N, N, kLanes> tile{a};
  group::InOrder order;
  group::solve_columns<kTrsms, kLayout, kPanel<N>>(tile, order, View<const T>{{b, rows, columns}},
                                                   View<T>{{x, rows, columns}});
}

// A derivative has many solves of one kind, and each larger copy takes half a second to compile.
constexpr int kLargestInlined = 8;

template <Trsms kTrsms, Layout kLayout, int N, int kLanes, class T>
SHOAL_NO_INLINE void solve_apart(const T* a, const T* b, T* x, int rows, int columns) {
  solve_in_place<kTrsms, kLayout, N, kLanes>(a, b, x, rows, columns);
}

// A triangular solve only reads its matrix, so that can stay where it is.
template <class T, Spec kSpec, int kLanes>
struct InPlaceSolver {
  static SHOAL_INLINE void prefetch(auto /*b*/) {}

  template <Triangles kTriangles>
  static SHOAL_INLINE void trsm(auto a, auto b, auto x) {
    constexpr Trsms kTrsms = triangular_trsms(kTriangles, kSpec.options);
    using Slot = group::Slots<kSpec.n, kLanes>;
    if constexpr (kSpec.k == 1) {
      DenseTile<T, kSpec.n, kSpec.n, kLanes> tile{a.data};
      T own[Slot::kCount];
      SHOAL_UNROLL
      for (int s = 0; s < Slot::kCount; ++s) own[s] = b.data[Slot::row_or_last(s)];
      group::substitute<kTrsms.trsm[0]>(tile, own);
      if constexpr (kTrsms.count == 2) group::substitute<kTrsms.trsm[1]>(tile, own);
      SHOAL_UNROLL
      for (int s = 0; s < Slot::kCount; ++s) {
        if (Slot::exists(s)) x.data[Slot::row(s)] = own[s];
      }
    } else if constexpr (kSpec.n > kLargestInlined) {
      solve_apart<kTrsms, kSpec.options.layout, kSpec.n, kLanes>(a.data, b.data, x.data, b.rows,
                                                                 b.columns);
    } else {
      solve_in_place<kTrsms, kSpec.options.layout, kSpec.n, kLanes>(a.data, b.data, x.data, b.rows,
                                                                    b.columns);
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
  run_team_on<team::Sized<team::WaveTeam<kLanes>, kSpec>, Operation, kSpec, kScratch>(scratch,
                                                                                      views...);
}

}  // namespace shoal::fuse
