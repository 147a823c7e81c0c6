// Gaussian elimination with partial pivoting for a band matrix of any length, as by gbsv and gtsv.
//
// Only a segment of the matrix is in scratch, and the factors are never stored. The way down leaves
// a checkpoint for each segment, in a part of the solution that is filled later. The way back
// eliminates each again from there, and substitutes. Reading the matrix twice moves fewer bytes
// than writing and reading factors would, and needs no memory that grows with the length.
#pragma once

#include "shoal/core/divisor.h"
#include "shoal/scope/view.h"

namespace shoal::team {

constexpr int kMostDiagonals = 65;

struct Band {
  int n;
  int lower;           // subdiagonals
  int upper;           // superdiagonals
  bool is_by_columns;  // whether entry j of each diagonal is in column j, and not in row j
  int sides;           // right-hand sides that are solved for together
  int least_segment;

  // Exchanges give the factor U so many superdiagonals.
  SHOAL_INLINE constexpr int reach() const { return lower + upper; }

  // A segment is the same entries of every diagonal, so that whole cache lines are read. It begins
  // with the rows that the last could not finish, which are so many.
  SHOAL_INLINE constexpr int overlap() const { return is_by_columns ? reach() : lower; }
  // The row of scratch where its own entries begin. Diagonals are counted from the lowest.
  SHOAL_INLINE constexpr int first_row(int diagonal) const {
    return overlap() + (is_by_columns ? lower - diagonal : 0);
  }
  // A checkpoint is all that comes before those. This is the place of a diagonal's part.
  SHOAL_INLINE constexpr int kept_before(int diagonal) const {
    return diagonal * (first_row(0) + first_row(diagonal - 1)) / 2;
  }
  SHOAL_INLINE constexpr int kept_entries() const { return kept_before(reach() + 1); }
  SHOAL_INLINE constexpr int checkpoint_rows() const { return overlap() + kept_entries(); }

  SHOAL_INLINE constexpr int segment() const {
    const int multiples = (checkpoint_rows() + least_segment - 1) / least_segment;
    const int whole = (multiples > 0 ? multiples : 1) * least_segment;
    return whole < n ? whole : n;
  }

  // After a segment there are zeros to end the matrix, or the part of the solution that is known.
  SHOAL_INLINE constexpr int diagonal_length() const { return (overlap() + segment() + lower) | 1; }
  SHOAL_INLINE constexpr int matrix_size() const { return (reach() + 1) * diagonal_length(); }
  SHOAL_INLINE constexpr int sides_size() const {
    return (overlap() + segment() + reach()) * sides;
  }
  SHOAL_INLINE constexpr Footprint footprint() const {
    const int between_segments = (reach() + overlap()) * sides + kept_entries();
    return {matrix_size() + sides_size() + (segment() < n ? between_segments : 0)};
  }
};

template <class Team, class V>
class BandSolver {
 public:
  SHOAL_INLINE BandSolver(Band band, V* scratch) : band_(band), scratch_(scratch) {}

  // `fetch(diagonal, first, count, to)` begins to fetch some entries of a diagonal, as zero where
  // they are right of the matrix. `foresee(row)` is a hint for the next item's matrix.
  SHOAL_INLINE void solve(auto fetch, auto foresee, auto b, auto x) const {
    const int last = (band_.n - 1) / band_.segment();
    SHOAL_NO_UNROLL
    for (Int64 left = 0; left < b.columns; left += band_.sides) {
      SHOAL_NO_UNROLL
      for (int pass = -last; pass <= last; ++pass) {
        const Segment segment = segment_of(last - max(pass, -pass), left);
        if (pass != 0) move_checkpoint(segment, x, /*stores=*/pass < 0);
        assemble(segment, fetch, b);
        const bool looks_ahead = pass >= 0 && left == 0;
        factor(segment, [&](int step) {
          if (!looks_ahead) return;
          const Int64 row = Int64{pass} * band_.segment() + step;
          foresee(row);
          b.foresee(row * band_.sides, band_.sides);
          x.foresee(row * band_.sides, band_.sides);
        });
        if (pass < 0) {
          keep_overlap();
        } else {
          substitute(segment);
          x.flush(own_sides(), segment.part);
        }
      }
    }
  }

 private:
  // A lone lane then keeps in registers what one step passes to the next.
  static constexpr int kStepsAtOnce = Team::kLanes == 1 ? 4 : 1;

  struct Segment {
    int index;
    bool is_last;
    SubBlock part;  // of the right-hand sides
    // The rows of scratch that get their pivots.
    int begin;
    int end;
  };

  SHOAL_INLINE Segment segment_of(int index, Int64 left) const {
    const int top = index * band_.segment();
    const bool is_last = band_.n - top <= band_.segment();
    return {index, is_last, SubBlock{top, left, band_.segment(), band_.sides},
            index == 0 ? band_.overlap() : 0,
            is_last ? band_.overlap() + band_.n - top : band_.segment()};
  }

  SHOAL_INLINE V* diagonal(int d) const { return scratch_ + d * band_.diagonal_length(); }

  // Entry (k + i, k + j). Fill-in takes the places of the entries that have been eliminated.
  SHOAL_INLINE V& entry(int k, int i, int j) const {
    const int d = band_.lower + j - i;
    return diagonal(d > band_.reach() ? d - band_.reach() - 1 : d)[k + i];
  }

  SHOAL_INLINE Matrix<V> sides() const { return {scratch_ + band_.matrix_size(), band_.sides, 1}; }
  SHOAL_INLINE Matrix<V> own_sides() const { return sides().from(band_.overlap(), 0); }
  // The start of the solution in the segment below.
  SHOAL_INLINE Matrix<V> known() const { return sides().shifted(band_.sides_size()); }
  SHOAL_INLINE Matrix<V> kept_sides() const { return known().from(band_.reach(), 0); }
  SHOAL_INLINE V* kept_matrix() const { return kept_sides().from(band_.overlap(), 0).data; }

  // Unlike `for_each`, a lone lane does a few of these without a loop.
  static SHOAL_INLINE void for_each_index(int count, auto visit) {
    SHOAL_UNROLL_BY(Team::kLanes == 1 ? 8 : 1)
    for (int j = Team::lane(); j < count; j += Team::kLanes) visit(j);
  }

  // Checkpoints lie together, and so share cache lines. None is below the start of its segment.
  SHOAL_INLINE void move_checkpoint(Segment segment, auto x, bool stores) const {
    if (segment.index == 0 || band_.overlap() == 0) return;
    const auto move = [&](Matrix<V> kept, int row, int rows, int columns) {
      const int top = (segment.index - 1) * band_.checkpoint_rows() + row;
      const SubBlock part{top, segment.part.left, rows, columns};
      stores ? x.flush(kept, part) : x.fetch(kept, part);
    };
    if (band_.sides == 1) return move(kept_sides(), 0, band_.checkpoint_rows(), 1);
    move(kept_sides(), 0, band_.overlap(), band_.sides);
    move({kept_matrix(), 1, 1}, band_.overlap(), band_.kept_entries(), 1);
  }

  SHOAL_INLINE void assemble(Segment segment, auto fetch, auto b) const {
    SHOAL_UNROLL_BY(5)
    for (int d = 0; d <= band_.reach(); ++d) {
      fetch(d, segment.index * band_.segment(), band_.segment(),
            Matrix<V>{diagonal(d) + band_.first_row(d), 0, 1});
    }
    b.fetch(own_sides(), segment.part);
    b.await();
    for_each_kept(0, [&](V* own, const V* copy) { *own = segment.index > 0 ? *copy : V(0); });
    if (segment.is_last) end_matrix(segment.end);
    Team::sync();
  }

  SHOAL_INLINE void factor(Segment segment, auto after_step) const {
    SHOAL_UNROLL_BY(kStepsAtOnce)
    for (int k = segment.begin; k < segment.end; ++k) {
      eliminate(k);
      after_step(k - segment.begin);
    }
    Team::sync();
  }

  // Calls `visit(entry in the segment, its copy)` for the overlap that begins at row `top`.
  SHOAL_INLINE void for_each_kept(int top, auto visit) const {
    SHOAL_UNROLL_BY(5)
    for (int d = 0; d <= band_.reach(); ++d) {
      for_each_index(band_.first_row(d), [&](int i) {
        visit(diagonal(d) + top + i, kept_matrix() + band_.kept_before(d) + i);
      });
    }
    for_each_index(band_.overlap() * band_.sides,
                   [&](int k) { visit(&sides()(top, k), kept_sides().data + k); });
  }

  SHOAL_INLINE void keep_overlap() const {
    for_each_kept(band_.segment(), [](const V* own, V* copy) { *copy = *own; });
    Team::sync();
  }

  // Zeros for all that is right of the matrix, or from row `end` on.
  SHOAL_INLINE void end_matrix(int end) const {
    Team::sync();
    SHOAL_UNROLL_BY(5)
    for (int d = 0; d <= band_.reach(); ++d) {
      const int early = max(band_.overlap() - band_.first_row(d), 0);
      for_each_index(early + band_.lower, [&](int i) { diagonal(d)[end - early + i] = V(0); });
    }
    for_each_index(band_.lower * band_.sides, [&](int k) { sides()(end, k) = V(0); });
  }

  // Every lane finds the pivot and the multipliers, and then updates its own columns.
  SHOAL_INLINE void eliminate(int k) const {
    using Index = IndexOf<V>;
    const int lower = band_.lower;
    const V head = entry(k, 0, 0);
    V pivot = head;
    Index row(0);
    SHOAL_UNROLL
    for (int i = 1; i <= lower; ++i) {
      const auto is_larger = pivot_size(entry(k, i, 0)) > pivot_size(pivot);
      pivot = select(is_larger, entry(k, i, 0), pivot);
      row = select(is_larger, Index(i), row);
    }
    const Divisor<V> divisor = pivot_divisor<ZeroPivot::kKeep>(pivot);
    V multipliers[kMostDiagonals];
    SHOAL_UNROLL
    for (int i = 1; i <= lower; ++i)
      multipliers[i] = divisor.divide(select(row == Index(i), head, entry(k, i, 0)));

    // In a column that is new, only the last row has an entry so far.
    const auto update = [&](auto at, bool is_new) {
      const auto old = [&](int i) { return is_new && i < lower ? V(0) : at(i); };
      const V top = old(0);
      V chosen = top;
      SHOAL_UNROLL
      for (int i = 1; i <= lower; ++i) chosen = select(row == Index(i), old(i), chosen);
      SHOAL_UNROLL
      for (int i = 1; i <= lower; ++i)
        at(i) = subtract_product(select(row == Index(i), top, old(i)), multipliers[i], chosen);
      at(0) = chosen;
    };
    for_each_index(band_.reach(), [&](int j) {
      update([&](int i) -> V& { return entry(k, i, j + 1); }, j + 1 == band_.reach());
    });
    for_each_index(band_.sides,
                   [&](int j) { update([&](int i) -> V& { return sides()(k + i, j); }, false); });
    if constexpr (Team::kLanes > 1) Team::sync();
    if (Team::lane() == 0) entry(k, 0, 0) = pivot;
  }

  // A lane keeps to its own right-hand sides.
  SHOAL_INLINE void substitute(Segment segment) const {
    for_each<Team>(0, band_.sides, [&](int side) {
      const Matrix<V> x = sides().from(0, side);
      for (int i = 0; i < band_.reach(); ++i)
        x(segment.end + i, 0) = segment.is_last ? V(0) : known()(i, side);
      SHOAL_UNROLL_SOME
      for (int k = segment.end - 1; k >= segment.begin; --k) {
        V sum = x(k, 0);
        SHOAL_UNROLL_SOME
        for (int j = band_.reach(); j > 0; --j)
          sum = subtract_product(sum, entry(k, 0, j), x(k + j, 0));
        x(k, 0) = Divisor<V>(entry(k, 0, 0)).divide(sum);
      }
      for (int i = 0; i < band_.reach() && segment.index > 0; ++i) known()(i, side) = x(i, 0);
    });
    Team::sync();
  }

  Band band_;
  V* scratch_;
};

}  // namespace shoal::team
