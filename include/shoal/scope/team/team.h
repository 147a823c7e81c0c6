// A team is the lanes that share a matrix in memory: one lane, part of a wave, or a whole block.
// The algorithms here are written once for all of them. A team's type has:
//
//   kLanes, lane()           how many lanes there are, and which this is
//   kTogether                rows or columns that a lane works on at once, to share its loads
//   sync()                   a barrier that also orders the team's memory
//   sum(x), max(index)       of every lane's value, for every lane
//   any(condition)           whether it holds in some team that must keep step with this one
//
// A value may be a SIMD type that holds several matrices. So a loop whose bounds depend on the data
// runs from their `lowest` to their `highest`, and must leave alone a matrix that is outside its
// own.
#pragma once

#include "shoal/core/options.h"

namespace shoal::team {

// The entry at `index`, among `count` that are `stride` apart. A SIMD type overloads this.
template <class V>
SHOAL_INLINE V pick(const V* entries, int /*count*/, int index, int stride) {
  return entries[index * stride];
}

template <int kCount = 1>
struct Solo {
  static constexpr int kLanes = 1;
  static constexpr int kTogether = kCount;

  static SHOAL_INLINE int lane() { return 0; }
  static SHOAL_INLINE void sync() {}
  static SHOAL_INLINE bool any(bool condition) { return condition; }

  template <class R>
  static SHOAL_INLINE R sum(R x) {
    return x;
  }

  template <class Index>
  static SHOAL_INLINE Index max(Index index) {
    return index;
  }
};

// A GPU's thread that works alone, and knows the sizes at compile time. See `Sized` in gpu.h.
template <Spec kSizes, int kCount = 1>
struct SizedSolo : Solo<kCount> {
  static constexpr Spec kSpec = kSizes;
  static constexpr bool kMayHold = true;
  static constexpr bool kIsAlone = true;
  using InWave = Solo<kCount>;
};

template <class Team>
concept IsSized = requires { Team::kSpec; };

// A block whose matrices are in global memory, where a load takes far longer.
template <class Team>
concept IsOffChip = IsSized<Team> && !Team::kMayHold;

// What each lane of such a team reads before it waits.
constexpr int kBytesInFlight = 128;

// The same in entries, for any team.
template <class Team, class V>
constexpr int kLoadsInFlight = IsOffChip<Team> ? kBytesInFlight / sizeof(V) : 4;

// The team for a thread that is on its own with a problem of these sizes.
template <Spec kSizes>
struct ThreadTeam : Solo<> {};
#if defined(SHOAL_ON_GPU) || defined(SHOAL_WAVE_HEADER)
template <Spec kSizes>
  requires(kSizes.m <= 8 && kSizes.n <= 8)
struct ThreadTeam<kSizes> : SizedSolo<kSizes> {};
#endif

template <class V>
struct Matrix {
  V* data;
  int row_stride;
  int column_stride;

  SHOAL_INLINE V& operator()(int i, int j) const {
    return data[i * row_stride + j * column_stride];
  }
  SHOAL_INLINE Matrix from(int i, int j) const {
    return {data + (i * row_stride + j * column_stride), row_stride, column_stride};
  }
  SHOAL_INLINE Matrix transposed() const { return {data, column_stride, row_stride}; }
  // The same in the scratch of another team, which is `distance` entries on.
  SHOAL_INLINE Matrix shifted(int distance) const {
    return {data + distance, row_stride, column_stride};
  }
};

// The entries of scratch that an operation needs. A GPU may keep the matrices off chip.
struct Footprint {
  int matrices;
  int vectors = 0;

  // The distance between the scratch areas of a wave's teams. As an odd multiple of their lanes, it
  // gives each team its own banks.
  SHOAL_INLINE constexpr int stride(int lanes) const {
    return ((matrices + vectors + lanes - 1) / lanes | 1) * lanes;
  }
};

// A team at work on one item, with scratch of the operation's `footprint`.
template <class Team, class V>
struct Context {
  Spec spec;
  V* matrices;
  V* vectors = nullptr;
};

// Shares out [begin, end) among the lanes.
template <class Team, class Visit>
SHOAL_INLINE void for_each(int begin, int end, Visit visit) {
  SHOAL_NO_UNROLL
  for (int i = begin + Team::lane(); i < end; i += Team::kLanes) visit(i);
}

// Shares out the rows of `a`, and calls `visit<count>(i, rows)` with a view of a few of them. The
// first is row i, and the others follow it at intervals of kLanes.
template <class Team, class V, class Visit>
SHOAL_INLINE void for_each_few_rows(Matrix<V> a, int rows, Visit visit) {
  constexpr int kSpan = Team::kTogether * Team::kLanes;
  const auto from = [a](int i) {
    return Matrix<V>{&a(i, 0), a.row_stride * Team::kLanes, a.column_stride};
  };
  const int in_spans = Team::kTogether > 1 ? rows / kSpan * kSpan : 0;
  SHOAL_NO_UNROLL
  for (int first = 0; first < in_spans; first += kSpan) {
    visit.template operator()<Team::kTogether>(first + Team::lane(), from(first + Team::lane()));
  }
  for_each<Team>(in_spans, rows, [&](int i) { visit.template operator()<1>(i, from(i)); });
}

// Calls `step<count>(first)` on chunks of `kChunk` from `j` towards `end`, and then on shorter ones
// for what is left. Unrolled by the compiler, the leftovers could get one wide load that reaches
// past the end, into what another lane is writing.
template <int kChunk, class Step>
SHOAL_INLINE void in_chunks(int end, Step step, int j = 0) {
  SHOAL_NO_UNROLL
  for (; j + kChunk <= end; j += kChunk) step.template operator()<kChunk>(j);
  if constexpr (kChunk > 1) in_chunks<(kChunk + 3) / 4>(end, step, j);
}

// Sets a(r, j) = value(r, j) in `kRows` rows, for each j below `columns` in order. The compiler
// would make each value's loads wait for the store before, so several values are computed first.
template <int kRows, int kLoads = 4, class V, class Value>
SHOAL_INLINE void overwrite(Matrix<V> a, int columns, Value value) {
  constexpr int kDepth = kRows < kLoads ? kLoads / kRows : 1;
  in_chunks<kDepth>(columns, [&]<int kChunk>(int first) {
    V values[kChunk][kRows];
    SHOAL_UNROLL
    for (int k = 0; k < kChunk * kRows; ++k)
      values[k / kRows][k % kRows] = value(k % kRows, first + k / kRows);
    SHOAL_UNROLL
    for (int k = 0; k < kChunk * kRows; ++k)
      a(k % kRows, first + k / kRows) = values[k / kRows][k % kRows];
  });
}

// products[r] = the sum of a(r, j) x(j).
template <int kDepth = 4, int kRows, class V, class Vector>
SHOAL_INLINE void multiply_rows(Matrix<V> a, int columns, Vector x, V (&products)[kRows]) {
  SHOAL_UNROLL
  for (int r = 0; r < kRows; ++r) products[r] = V(0);
  in_chunks<kDepth>(columns, [&]<int kChunk>(int first) {
    SHOAL_UNROLL
    for (int k = 0; k < kChunk * kRows; ++k) {
      const int j = first + k / kRows;
      products[k % kRows] = add_product(products[k % kRows], a(k % kRows, j), x(j));
    }
  });
}

}  // namespace shoal::team
