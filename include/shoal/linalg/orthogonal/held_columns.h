// geqr2 and ung2r with each lane's columns in its registers, on a GPU.
//
// Column j belongs to lane j % kLanes, so no product crosses lanes. Only the reflectors go through
// shared memory, where they take the place of the matrix. Registers cannot be indexed at run time,
// so each panel of a few steps has code of its own, for the rows and columns from its corner on.
#pragma once

#include "shoal/blas/householder.h"
#include "shoal/core/chunk.h"
#include "shoal/linalg/orthogonal/scratch.h"

namespace shoal::team {

// `Team` is Sized, and the layout is that of the whole job.
template <class Team, class V, HeldLayout kLayout, int kColumns>
class HeldColumns {
  static constexpr int kLanes = Team::kLanes;
  static constexpr int kSlots = (kColumns + kLanes - 1) / kLanes;
  static constexpr int kRows = kLayout.rows;
  static constexpr int kRank = kLayout.rank;
  static constexpr int kChunk = kLayout.chunk;
  static constexpr int kPadded = kLayout.padded_rows();
  static constexpr int kPanel = kLayout.panel;

  using Rows = Chunk<V, kChunk>;
  // The lanes that find a reflector: those of its column's wave.
  using Finder = typename Team::InWave;

 public:
  SHOAL_INLINE explicit HeldColumns(Scratch<V> scratch) : scratch_(scratch) {}

  // As team::triangularise.
  SHOAL_INLINE void triangularise() {
    load();
    normalise();
    clear_from<0>();
    if constexpr (kLanes > 1) take_reflectors();
    store();
  }

  // Overwrites `a` with the first columns of the product of its reflections.
  SHOAL_INLINE void multiply_reflections() {
    if constexpr (kLanes > 1) lay_out_reflectors();
    for_each_held([](V& x, int s, int i) { x = V(i / kLanes == s && owns(i) ? 1 : 0); });
    multiply_from<(kRank - 1) / kPanel * kPanel, kRank>();
    store();
  }

 private:
  static SHOAL_INLINE int column(int slot) { return slot * kLanes + Team::lane(); }
  static SHOAL_INLINE bool owns(int j) { return Team::lane() == j % kLanes; }
  static SHOAL_INLINE Rows& rows_at(V* first) { return *reinterpret_cast<Rows*>(first); }

  // It has its one, and its zeros from its panel's first row. A lone lane keeps it in registers.
  SHOAL_INLINE V* reflector(int k) {
    constexpr HeldLayout kCopy = kLayout;
    return kLanes == 1 ? &own_reflector_[0] : scratch_.matrices + kCopy.place_of(k);
  }

  SHOAL_INLINE void for_each_held(auto visit) {
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      SHOAL_UNROLL
      for (int i = 0; i < kRows; ++i) visit(x_[s][i], s, i);
    }
  }

  // A lane that is past the last column takes that again, so that no load needs a branch.
  SHOAL_INLINE void load() {
    for_each_held([&](V& x, int s, int i) {
      x = scratch_.a()(i, column(s) < kColumns ? column(s) : kColumns - 1);
    });
    Team::sync();
  }

  SHOAL_INLINE void store() {
    Team::sync();
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      if (column(s) >= kColumns) continue;
      SHOAL_UNROLL
      for (int i = 0; i < kRows; ++i) scratch_.a()(i, column(s)) = x_[s][i];
    }
    Team::sync();
  }

  SHOAL_INLINE void normalise() {
    int field = 0;
    for_each_held([&](V x, int, int) { field = max(field, largest_exponent_field(x)); });
    const auto scaled = choose_scaling<Team>(scratch_, Team::max(field));
    for_each_held([&](V& x, int, int) { x = scaled(x); });
  }

  // The panel at `kFirst`, and those after it.
  template <int kFirst>
  SHOAL_INLINE void clear_from() {
    constexpr int kEnd = kFirst + kPanel < kRank ? kFirst + kPanel : kRank;
    SHOAL_NO_UNROLL
    for (int k = kFirst; k < kEnd; ++k) {
      if (Team::lane() / Finder::kLanes == k % kLanes / Finder::kLanes) find_reflector<kFirst>(k);
      Team::sync();
      reflect<kFirst>(reflector(k), conj(scratch_.taus()[k]), k + 1);
    }
    if constexpr (kEnd < kRank) clear_from<kEnd>();
  }

  // The panel from `kFirst` to `kEnd`, and those before it.
  template <int kFirst, int kEnd>
  SHOAL_INLINE void multiply_from() {
    SHOAL_NO_UNROLL
    for (int k = kEnd - 1; k >= kFirst; --k) {
      if constexpr (kLanes == 1) {
        SHOAL_UNROLL
        for (int i = k; i < kRows; ++i) own_reflector_[i] = i == k ? V(1) : scratch_.a()(i, k);
      }
      reflect<kFirst>(reflector(k), scratch_.taus()[k], k);
    }
    if constexpr (kFirst > 0) multiply_from<kFirst - kPanel, kFirst>();
  }

  // larfg. The column's owner puts it in the reflector's place, and each lane takes a few rows.
  template <int kFirst>
  SHOAL_INLINE void find_reflector(int k) {
    constexpr int kShare = (kRows - kFirst + Finder::kLanes - 1) / Finder::kLanes;
    const auto row = [](int t) { return kFirst + t * Finder::kLanes + Finder::lane(); };
    V* const v = reflector(k);
    if (owns(k)) put<kFirst / kLanes, kFirst>(v, kFirst, [](int, V x) { return x; });
    Finder::sync();
    const V head = v[k];
    V tail[kShare];
    SHOAL_UNROLL
    for (int t = 0; t < kShare; ++t)
      tail[t] = select(row(t) > k && row(t) < kRows, v[row(t) < kRows ? row(t) : k], V(0));
    const Reflection<V> h = find_reflection<Finder>(head, [&](auto visit) {
      SHOAL_UNROLL
      for (int t = 0; t < kShare; ++t) visit(tail[t]);
    });
    Finder::sync();
    SHOAL_UNROLL
    for (int t = 0; t < kShare; ++t) {
      if (row(t) < kRows) v[row(t)] = select(row(t) == k, V(1), h.entry_from(tail[t]));
      if constexpr (kLanes == 1) x_[kFirst][row(t)] = v[row(t)];
    }
    if (owns(k)) {
      scratch_.taus()[k] = h.tau;
      scratch_.diagonals().d[k] = h.beta;
    }
  }

  // Writes `convert(i, x)` for a column's entries, from row `top`, which is `kFirst` or below.
  template <int kSlot, int kFirst>
  SHOAL_INLINE void put(V* v, int top, auto convert) {
    SHOAL_UNROLL
    for (int first = kFirst; first < kPadded; first += kChunk) {
      Rows rows;
      SHOAL_UNROLL
      for (int i = first; i < first + kChunk; ++i)
        rows.value[i - first] = i < kRows ? convert(i, x_[kSlot][i < kRows ? i : 0]) : V(0);
      if (first >= top) rows_at(v + first) = rows;
    }
  }

  // From the packed factor.
  SHOAL_INLINE void lay_out_reflectors() {
    load();
    for_each_panel<kRank, kLanes>([&]<int kFirst, int>() SHOAL_INLINE_LAMBDA {
      const int j = column(kFirst / kLanes);
      if (j >= kRank) return;
      put<kFirst / kLanes, kFirst>(reflector(j), j / kPanel * kPanel,
                                   [j](int i, V x) { return select(i > j, x, V(i == j ? 1 : 0)); });
    });
    Team::sync();
  }

  // The reverse: into their columns, below the diagonal.
  SHOAL_INLINE void take_reflectors() {
    SHOAL_UNROLL
    for (int s = 0; s * kLanes < kRank; ++s) {
      const int j = column(s) < kRank ? column(s) : kRank - 1;
      // The chunks above a reflector's own are those of earlier ones.
      for_each_row(s * kLanes, reflector(j), [&](int i, V v) {
        x_[s][i] = select(i > column(s) && j == column(s), v, x_[s][i]);
      });
    }
  }

  static SHOAL_INLINE void for_each_row(int top, V* v, auto visit) {
    SHOAL_UNROLL
    for (int first = top; first < kPadded; first += kChunk) {
      const Rows rows = rows_at(v + first);
      SHOAL_UNROLL
      for (int i = first; i < first + kChunk; ++i)
        if (i < kRows) visit(i, rows.value[i - first]);
    }
  }

  // larf, on the columns from `first_column` on.
  template <int kFirst>
  SHOAL_INLINE void reflect(V* v, V tau, int first_column) {
    constexpr int kSlot = kFirst / kLanes;
    // With few columns, several sums for each hide the latency of an addition.
    constexpr int kSums = kSlots - kSlot > 2 || kLanes == 1 ? 1 : 4 / (kSlots - kSlot);
    const int last_of_wave = column(kSlot) | (Finder::kLanes - 1);
    if (kSlot + 1 == kSlots && last_of_wave < first_column) return;

    V sums[kSlots][kSums];
    SHOAL_UNROLL
    for (int e = 0; e < kSlots * kSums; ++e) sums[e / kSums][e % kSums] = V(0);
    for_each_row(kFirst, v, [&](int i, V entry) SHOAL_INLINE_LAMBDA {
      SHOAL_UNROLL
      for (int s = kSlot; s < kSlots; ++s)
        sums[s][i % kSums] = add_product(sums[s][i % kSums], x_[s][i], conj(entry));
    });
    V weights[kSlots];
    SHOAL_UNROLL
    for (int s = kSlot; s < kSlots; ++s) {
      SHOAL_UNROLL
      for (int e = 1; e < kSums; ++e) sums[s][0] = sums[s][0] + sums[s][e];
      weights[s] = select(s > kSlot || column(s) >= first_column, sums[s][0] * tau, V(0));
    }
    // This makes the compiler read a long reflector again, and not spill to keep it.
    if constexpr ((kSlots * kPadded + kPadded - kFirst) * sizeof(V) > kMostHeldBytes)
      Finder::sync();
    for_each_row(kFirst, v, [&](int i, V entry) SHOAL_INLINE_LAMBDA {
      SHOAL_UNROLL
      for (int s = kSlot; s < kSlots; ++s)
        if (kLanes > 1 || s >= first_column)
          x_[s][i] = subtract_product(x_[s][i], weights[s], entry);
    });
  }

  Scratch<V> scratch_;
  V x_[kSlots][kRows];
  V own_reflector_[kLanes == 1 ? kRows : 1];
};

}  // namespace shoal::team
