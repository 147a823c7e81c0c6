// How a fused kernel calls a function of one item: one of shoal/operations, or a user's.
#pragma once

#include "shoal/fuse/lanes.h"
#include "shoal/linalg/solver/thread.h"

namespace shoal::fuse {

// Pivots or a status. A kernel has them as int32, and a solver as wide as its values.
template <class V>
struct IndexView : Window<V> {
  template <class Matrix>
  SHOAL_INLINE void load(Matrix to) const {
    using Index = ElementOf<thread::ValueOf<Matrix>>;
    thread::for_each_entry(to, [&](int, int j) { to(0, j) = cast<Index>(this->data[j]); });
  }
  SHOAL_INLINE void store(auto from) const {
    thread::for_each_entry(from, [&](int, int j) { this->data[j] = cast<int32_t>(from(0, j)); });
  }
  SHOAL_INLINE void set(auto value) const { *this->data = cast<int32_t>(value); }
};

template <int kRows, int kColumns, class V>
SHOAL_INLINE auto view(V* data) {
  if constexpr (Integer<V>) {
    return IndexView<V>{{data, kRows, kColumns}};
  } else {
    return View<V>{{data, kRows, kColumns}};
  }
}

// An array that the solver works in, and so need not move.
struct Unmoved {
  SHOAL_INLINE void load(auto... /*to*/) const {}
  SHOAL_INLINE void store(auto /*from*/) const {}
};

// The array that a solver works in. A copy would often take longer than the work.
enum class Site : unsigned char { kScratch, kFactors, kResult };

template <class Operation, Spec kSpec, Site kSite, class V>
SHOAL_INLINE void run_solver(View<V> a, auto second, auto... others) {
  using Solver = thread::Solver<V, Fixed<kSpec.n>, kSpec.k>;
  IndexOf<V> pivots[kSpec.n];
  if constexpr (kSite == Site::kFactors) {
    V& last = a.data[kSpec.n * kSpec.n - 1];
    const V given = last;  // Invalid pivots spoil it.
    Operation::run(Solver({}, kSpec.options, a.data, &pivots[0]), Unmoved{}, second, others...);
    last = given;
  } else if constexpr (kSite == Site::kResult) {
    Operation::run(Solver({}, kSpec.options, second.data, &pivots[0]), a, Unmoved{}, others...);
  } else {
    V matrix[kSpec.n * kSpec.n];
    Operation::run(Solver({}, kSpec.options, &matrix[0], &pivots[0]), a, second, others...);
  }
}

// On a CPU, all the calls of a larger solver share one copy.
template <class Operation, Spec kSpec, Site kSite>
SHOAL_ONE_COPY void run_large_solver(auto... views) {
  run_solver<Operation, kSpec, kSite>(views...);
}

template <class Team, class Operation, Spec kSpec, int kScratch, class V>
SHOAL_INLINE void run_team_on(V* scratch, auto... views) {
  constexpr team::Footprint kSize = Operation::footprint(kSpec, !Floating<V>);
  static_assert(kSize.matrices + kSize.vectors <= kScratch);
  Operation::run(team::Context<Team, V>{kSpec, scratch, scratch + kSize.matrices}, views...);
}

template <class Operation, Spec kSpec, int kScratch, class V>
SHOAL_ONE_COPY void run_team(V* scratch, auto... views) {
  run_team_on<team::ThreadTeam<kSpec>, Operation, kSpec, kScratch>(scratch, views...);
}

#ifdef SHOAL_LANES
// One lane's copy of a buffer, for a function that takes scalars.
template <class V, int kSize, bool kIsResult>
struct LaneCopy {
  V* buffer;
  ElementOf<V> entries[kSize];

  ElementOf<V>* enter(int index) {
    for (int j = 0; !kIsResult && j < kSize; ++j) entries[j] = lane(buffer[j], index);
    return entries;
  }
  void leave(int index) {
    for (int j = 0; kIsResult && j < kSize; ++j) set_lane(buffer[j], index, entries[j]);
  }
};

// A user's function may trap or loop on what an inactive lane holds.
template <class... Copies>
void run_in_lanes(Mask active, auto function, Copies... copies) {
  for (int i = 0; i < kLanes; ++i) {
    if (!lane(active, i)) continue;
    function(copies.enter(i)...);
    (copies.leave(i), ...);
  }
}
#endif

}  // namespace shoal::fuse
