// geqr2 and ung2r with each lane's columns in its registers, on a GPU.
//
// Lanes take the columns in turn, so no product crosses lanes, unless two share each long column.
// Only the reflectors need shared memory, where they take the place of the matrix. Registers
// cannot be indexed at run time, so each panel of a few steps has code of its own, for the rows and
// columns from its corner on.
#pragma once

#include "shoal/blas/householder.h"
#include "shoal/core/chunk.h"
#include "shoal/linalg/orthogonal/scaling.h"

namespace shoal::team {

// `Team` is Sized, and the layout is that of the whole job.
template <class Team, class V, HeldLayout kLayout, int kColumns>
class HeldColumns {
 protected:
  static constexpr int kLanes = Team::kLanes;
  static constexpr int kSplit = kLayout.split;
  static constexpr int kAcross = kLanes / kSplit;
  static constexpr int kSlots = (kColumns + kAcross - 1) / kAcross;
  static constexpr int kRows = kLayout.rows;
  static constexpr int kRank = kLayout.rank;
  static constexpr int kDrop = kLayout.drop;
  static constexpr int kChunk = kLayout.chunk;
  static constexpr int kPadded = kLayout.padded_rows();
  static constexpr int kPanel = kLayout.panel;
  // A lane's rows. Those past the matrix's are zero.
  static constexpr int kOwnRows = kSplit == 1 ? kRows : kPadded / kSplit;

  using Rows = Chunk<V, kChunk>;
  // The lanes that find a reflector: those of its column's wave.
  using Finder = typename Team::InWave;

 public:
  SHOAL_INLINE explicit HeldColumns(Scratch<V> scratch) : scratch_(scratch) {}

  // As team::triangularise, but several lanes leave their reflectors laid out, and R in registers.
  SHOAL_INLINE void triangularise(auto a) {
    load(a);
    normalise();
    clear_from<0>();
  }

  // Takes the first columns of the product of the reflections.
  SHOAL_INLINE void multiply_reflections() {
    for_each_held([](V& x, int s, int r) {
      x = V(r * kSplit / kAcross == s && row(r) == column(s) ? 1 : 0);
    });
    multiply_from<(kRank - 1) / kPanel * kPanel, kRank>();
  }

  // Puts the reflectors below the diagonal.
  SHOAL_INLINE void take_reflectors() {
    SHOAL_UNROLL
    for (int s = 0; s * kAcross < kRank; ++s) {
      const int j = column(s) < kRank ? column(s) : kRank - 1;
      // The chunks above a reflector's own are those of earlier ones.
      for_each_row(
          s * kAcross,
          [&](int r, V v) { x_[s][r] = select(row(r) > column(s) && j == column(s), v, x_[s][r]); },
          reflector(j));
    }
  }

  // Sets the first `rows` of `to` to `entry(x, i, j)`, from each entry x that is held.
  SHOAL_INLINE void store(Matrix<V> to, int rows, auto entry) {
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      if (column(s) >= kColumns) continue;
      SHOAL_UNROLL
      for (int r = 0; r < kOwnRows; ++r)
        if (row(r) < rows) to(row(r), column(s)) = entry(x_[s][r], row(r), column(s));
    }
  }

  // Into the scratch.
  SHOAL_INLINE void store() {
    Team::sync();
    store(scratch_.a(), kRows, [](V x, int, int) { return x; });
    Team::sync();
  }

 protected:
  static SHOAL_INLINE int column(int slot) { return slot * kAcross + Team::lane() / kSplit; }
  static SHOAL_INLINE int row(int r) {
    if constexpr (kSplit == 1) return r;
    return (r / kChunk * kSplit + Team::lane() % kSplit) * kChunk + r % kChunk;
  }
  static SHOAL_INLINE bool has_row(int r) {
    return kSplit == 1 || (r / kChunk + 1) * kChunk * kSplit <= kRows || row(r) < kRows;
  }
  static SHOAL_INLINE bool owns(int j) { return Team::lane() / kSplit == j % kAcross; }
  static SHOAL_INLINE Rows& rows_at(V* first) { return *reinterpret_cast<Rows*>(first); }

  // It has its one, and its zeros from its panel's first row. A lone lane keeps it in registers.
  SHOAL_INLINE V* reflector(int k) {
    constexpr HeldLayout kCopy = kLayout;
    return kLanes == 1 ? &own_reflector_[0] : scratch_.matrices + kCopy.place_of(k);
  }

  // The same in fewer steps, if its panel is known.
  template <int kFirst>
  SHOAL_INLINE V* reflector(int k) {
    return reflector(kFirst) + (kLanes == 1 ? 0 : (k - kFirst) * (kPadded - kFirst));
  }

  SHOAL_INLINE void for_each_held(auto visit) {
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      SHOAL_UNROLL
      for (int r = 0; r < kOwnRows; ++r) visit(x_[s][r], s, r);
    }
  }

  // A lane that is past the last column takes that again, so that no load needs a branch.
  SHOAL_INLINE void load(auto a) {
    for_each_held([&](V& x, int s, int r) {
      const int j = column(s) < kColumns ? column(s) : kColumns - 1;
      x = select(has_row(r), a(has_row(r) ? row(r) : 0, j), V(0));
    });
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
      make_reflector<kFirst>(k);
      reflect<kFirst>(reflector<kFirst>(k), conj(scratch_.taus()[k]), k + 1);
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
        for (int i = k + kDrop; i < kRows; ++i)
          own_reflector_[i] = i == k + kDrop ? V(1) : scratch_.a()(i, k);
      }
      reflect<kFirst>(reflector<kFirst>(k), scratch_.taus()[k], k + kDrop);
    }
    if constexpr (kFirst > 0) multiply_from<kFirst - kPanel, kFirst>();
  }

  template <int kFirst>
  SHOAL_INLINE void make_reflector(int k) {
    if (Team::lane() / Finder::kLanes == k % kAcross * kSplit / Finder::kLanes)
      find_reflector<kFirst>(k);
    Team::sync();
  }

  // larfg. The column's owner puts it in the reflector's place, and each lane takes a few rows.
  template <int kFirst>
  SHOAL_INLINE void find_reflector(int k) {
    constexpr int kRowsPerLane = (kRows - kFirst + Finder::kLanes - 1) / Finder::kLanes;
    const auto shared_row = [](int t) { return kFirst + t * Finder::kLanes + Finder::lane(); };
    V* const v = reflector<kFirst>(k);
    if (owns(k)) put<kFirst>(v);
    Finder::sync();
    const int top = k + kDrop;
    const V diagonal = v[k];
    const V head = v[top];
    V tail[kRowsPerLane];
    SHOAL_UNROLL
    for (int t = 0; t < kRowsPerLane; ++t) {
      const int i = shared_row(t);
      tail[t] = select(i > top && i < kRows, v[i < kRows ? i : k], V(0));
    }
    const Reflection<V> h = find_reflection<Finder>(head, [&](auto visit) {
      SHOAL_UNROLL
      for (int t = 0; t < kRowsPerLane; ++t)
        if (kLanes > 1 || t > kDrop) visit(tail[t]);
    });
    Finder::sync();
    SHOAL_UNROLL
    for (int t = 0; t < kRowsPerLane; ++t) {
      const int i = shared_row(t);
      if (i < kRows) v[i] = select(i == top, V(1), h.entry_from(tail[t]));
      if constexpr (kLanes == 1) x_[kFirst][i] = v[i];
    }
    if (Finder::lane() == 0) {
      scratch_.taus()[k] = h.tau;
      scratch_.diagonals().d[k] = kDrop == 0 ? h.beta : real_part(diagonal);
      if constexpr (kDrop > 0) scratch_.diagonals().e[k] = h.beta;
    }
  }

  // Writes the column that has its diagonal entry in the panel at `kFirst`, from that row on.
  template <int kFirst>
  SHOAL_INLINE void put(V* v) {
    SHOAL_UNROLL
    for (int first = kFirst / kSplit; first < kPadded / kSplit; first += kChunk) {
      Rows rows;
      SHOAL_UNROLL
      for (int r = first; r < first + kChunk; ++r)
        rows.value[r - first] = r < kOwnRows ? x_[kFirst / kAcross][r < kOwnRows ? r : 0] : V(0);
      rows_at(v + row(first)) = rows;
    }
  }

  // Calls `visit(r, entries...)` for this lane's rows from `top`, with the vectors' entries there.
  static SHOAL_INLINE void for_each_row(int top, auto visit, auto*... vectors) {
    SHOAL_UNROLL
    for (int first = top / kSplit; first < kPadded / kSplit; first += kChunk) {
      [&](const auto... rows) SHOAL_INLINE_LAMBDA {
        SHOAL_UNROLL
        for (int r = first; r < first + kChunk; ++r)
          if (r < kOwnRows) visit(r, rows.value[r - first]...);
      }(rows_at(vectors + row(first))...);
    }
  }

  // The first row that the reflectors of a panel touch. A lone lane's panels have one each.
  template <int kFirst>
  static constexpr int kTop = kLanes == 1 ? kFirst + kDrop : kFirst;

  // Whether this lane's wave has no column left from `first_column` on.
  template <int kFirst>
  static SHOAL_INLINE bool is_done(int first_column) {
    constexpr int kSlot = kFirst / kAcross;
    return kSlot + 1 == kSlots && (column(kSlot) | (Finder::kLanes / kSplit - 1)) < first_column;
  }

  // v^H x for each column x, or 0 for one before `first_column`.
  template <int kFirst>
  SHOAL_INLINE void multiply_columns(V* v, int first_column, V (&products)[kSlots]) {
    constexpr int kSlot = kFirst / kAcross;
    // With few columns, several sums for each hide the latency of an addition.
    constexpr int kSums = kSlots - kSlot > 2 || kLanes == 1 ? 1 : 4 / (kSlots - kSlot);
    V sums[kSlots][kSums];
    SHOAL_UNROLL
    for (int e = 0; e < kSlots * kSums; ++e) sums[e / kSums][e % kSums] = V(0);
    for_each_row(
        kTop<kFirst>,
        [&](int r, V entry) SHOAL_INLINE_LAMBDA {
          SHOAL_UNROLL
          for (int s = kSlot; s < kSlots; ++s)
            sums[s][r % kSums] = add_product(sums[s][r % kSums], x_[s][r], conj(entry));
        },
        v);
    SHOAL_UNROLL
    for (int s = kSlot; s < kSlots; ++s) {
      SHOAL_UNROLL
      for (int e = 1; e < kSums; ++e) sums[s][0] = sums[s][0] + sums[s][e];
      if constexpr (kSplit > 1) sums[s][0] = Team::template Adjacent<kSplit>::sum(sums[s][0]);
      products[s] = select(s > kSlot || column(s) >= first_column, sums[s][0], V(0));
    }
  }

  // larf, on the columns from `first_column` on.
  template <int kFirst>
  SHOAL_INLINE void reflect(V* v, V tau, int first_column) {
    constexpr int kSlot = kFirst / kAcross;
    if (is_done<kFirst>(first_column)) return;
    V weights[kSlots];
    multiply_columns<kFirst>(v, first_column, weights);
    SHOAL_UNROLL
    for (int s = kSlot; s < kSlots; ++s) weights[s] = weights[s] * tau;
    // This makes the compiler read a long reflector again, and not spill to keep it.
    if constexpr ((kSlots * kPadded + kPadded - kFirst) / kSplit * sizeof(V) > kMostHeldBytes)
      Finder::sync();
    for_each_row(
        kTop<kFirst>,
        [&](int r, V entry) SHOAL_INLINE_LAMBDA {
          SHOAL_UNROLL
          for (int s = kSlot; s < kSlots; ++s)
            if (kLanes > 1 || s >= first_column)
              x_[s][r] = subtract_product(x_[s][r], weights[s], entry);
        },
        v);
  }

  Scratch<V> scratch_;
  V x_[kSlots][kOwnRows];
  V own_reflector_[kLanes == 1 ? kRows : 1];
};

}  // namespace shoal::team
