// getf2 on a block's panel: the columns that start at `first`, from that position down, with whole
// rows in registers. Threads take the rows in turn.
#pragma once

#include "shoal/linalg/lu/block_pivoting.h"
#include "shoal/linalg/lu/group_pivoting.h"

namespace shoal::block {

// Where a thread's rows stand after a panel.
template <int kSlots>
struct Moves {
  int position[kSlots];
  int row[kSlots];

  template <class Matrix>
  SHOAL_INLINE void apply(Matrix a) const {
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      if (position[s] < Matrix::kRows) a.order[position[s]] = row[s];
    }
  }
};

template <int kThreads, int kSlots, int kWidth, class Matrix>
class PanelRows {
 protected:
  using T = typename Matrix::T;
  static constexpr int kRows = Matrix::kRows;

 public:
  SHOAL_INLINE PanelRows(Matrix a, int first) : a_(a), first_(first) {
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      moves_.position[s] = first + s * kThreads + thread();
      moves_.row[s] = moves_.position[s] < kRows ? a.order[moves_.position[s]] : 0;
    }
    for_each_chunk([](bool exists, const T* chunk, T* values) {
      T read[kLength] = {};
      if (exists) load_vector<kLength>(chunk, read);
      SHOAL_UNROLL
      for (int j = 0; j < kLength; ++j) values[j] = read[j];
    });
  }

  // `moves` may have more slots, which are then empty.
  template <int kMoreSlots>
  SHOAL_INLINE void store(Moves<kMoreSlots>& moves) {
    for_each_chunk([](bool exists, T* chunk, const T* values) {
      T written[kLength];
      SHOAL_UNROLL
      for (int j = 0; j < kLength; ++j) written[j] = values[j];
      if (exists) store_vector<kLength>(chunk, written);
    });
    SHOAL_UNROLL
    for (int s = 0; s < kMoreSlots; ++s) {
      moves.position[s] = s < kSlots ? moves_.position[s % kSlots] : kRows;
      moves.row[s] = moves_.row[s % kSlots];
    }
  }

 protected:
  SHOAL_INLINE void subtract_pivot_row(int slot, int k, T multiplier,
                                       const T (&pivot_row)[kWidth]) {
    entry_[slot][k] = multiplier;
    SHOAL_UNROLL
    for (int j = 0; j < kWidth; ++j) {
      if (j > k) entry_[slot][j] = subtract_product(entry_[slot][j], multiplier, pivot_row[j]);
    }
  }

  Matrix a_;
  int first_;
  Moves<kSlots> moves_;
  T entry_[kSlots][kWidth];

 private:
  static constexpr int N = Matrix::kColumns;
  static constexpr int kLength = kTileColumns<T>;

  template <class Visit>
  SHOAL_INLINE void for_each_chunk(Visit visit) {
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      SHOAL_UNROLL
      for (int j = 0; j < kWidth; j += kLength) {
        visit(moves_.position[s] < kRows && (N % kWidth == 0 || first_ + j < N),
              a_.unmoved(moves_.row[s], first_ + j), &entry_[s][j]);
      }
    }
  }
};

// In each of the next two, `eliminate` clears the panel's column k, and returns the position that
// its pivot came from.

// For several waves.
template <int kThreads, int kSlots, int kWidth, class Matrix>
class BlockPanel : public PanelRows<kThreads, kSlots, kWidth, Matrix> {
  using Base = PanelRows<kThreads, kSlots, kWidth, Matrix>;
  using Base::entry_, Base::first_, Base::kRows, Base::moves_;
  using T = typename Matrix::T;
  using Search = Iamax<T, kWidth, kThreads / wave::kWidth>;

 public:
  SHOAL_INLINE BlockPanel(Matrix a, int first, Search& iamax) : Base(a, first), iamax_(iamax) {}

  SHOAL_INLINE int eliminate(int k) {
    const int diagonal = first_ + k;
    PivotCandidate candidates[kSlots];
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      candidates[s] =
          PivotCandidate::of(entry_[s][k], PivotTag::of(moves_.position[s]),
                             moves_.position[s] >= diagonal && moves_.position[s] < kRows);
    }
    T pivot_row[kWidth];
    const int other = iamax_.find(k, candidates, entry_, pivot_row);

    const auto by_pivot = pivot_divisor<ZeroPivot::kKeep>(pivot_row[k]);
    // Outside the branches below, the divisions overlap.
    T multipliers[kSlots];
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) multipliers[s] = by_pivot.divide(entry_[s][k]);
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      moves_.position[s] =
          select(moves_.position[s] == other, diagonal,
                 select(moves_.position[s] == diagonal, other, moves_.position[s]));
      if (moves_.position[s] <= diagonal || moves_.position[s] >= kRows) continue;
      this->subtract_pivot_row(s, k, multipliers[s], pivot_row);
    }
    return other;
  }

 private:
  Search& iamax_;
};

// For one wave, which finds its pivots as a group does. `Side` is a pointer to a right-hand side,
// by position in shared memory, which is then one more column. Or it is null.
template <int kSlots, int kWidth, class Matrix, class Side>
class WavePanel : public PanelRows<wave::kWidth, kSlots, kWidth, Matrix> {
  using Base = PanelRows<wave::kWidth, kSlots, kWidth, Matrix>;
  using Base::entry_, Base::first_, Base::kRows, Base::moves_;
  using T = typename Matrix::T;
  using Tags = group::Positions<kSlots * wave::kWidth, wave::kWidth>;
  static constexpr bool kHasSide = kIsSame<Side, T*>;

 public:
  SHOAL_INLINE WavePanel(Matrix a, int first, Side side)
      : Base(a, first), tags_(kRows - first), side_(side) {
    if constexpr (kHasSide) {
      SHOAL_UNROLL
      for (int s = 0; s < kSlots; ++s)
        if (moves_.position[s] < kRows) own_side_[s] = side[moves_.position[s]];
    }
    // Other lanes will overwrite these places of the side and the order. A shuffle is no fence.
    wave::sync();
  }

  SHOAL_INLINE int eliminate(int k) {
    group::PivotColumn<T, kSlots * wave::kWidth, wave::kWidth> column;
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) column.entry[s] = entry_[s][k];
    int status = 0;  // A block reads its own from the diagonal.
    column.template reduce<ZeroPivot::kKeep>(tags_, k, status);

    T pivot_row[kWidth];
    SHOAL_UNROLL
    for (int j = 0; j < kWidth; ++j)
      if (j > k) pivot_row[j] = tags_.broadcast(column.key, [&](int s) { return entry_[s][j]; });
    const T pivot_side =
        kHasSide ? tags_.broadcast(column.key, [&](int s) { return own_side_[s]; }) : T(0);
    tags_.exchange(k, column.key);
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      if (!tags_.is_below(s, k)) continue;
      this->subtract_pivot_row(s, k, column.entry[s], pivot_row);
      own_side_[s] = subtract_product(own_side_[s], column.entry[s], pivot_side);
    }
    return first_ + Tags::position_of(column.key);
  }

  SHOAL_INLINE void store(auto& moves) {
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      if (moves_.position[s] >= kRows) continue;
      moves_.position[s] = first_ + tags_[s];
      if constexpr (kHasSide) side_[moves_.position[s]] = own_side_[s];
    }
    Base::store(moves);
  }

 private:
  Tags tags_;
  Side side_;
  T own_side_[kSlots] = {};
};

}  // namespace shoal::block
