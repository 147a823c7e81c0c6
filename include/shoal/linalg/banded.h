// Gaussian elimination with partial pivoting for a band matrix of any length, as by gbsv and gtsv.
//
// Only a segment of the rows is in scratch, and the factors are never stored. The way down leaves a
// checkpoint for each segment, in the part of the solution that it will later fill. The way back
// eliminates each again from there, and substitutes. Reading the matrix twice moves fewer bytes
// than writing and reading factors would, and needs no memory that grows with the length.
#pragma once

#include "shoal/core/divisor.h"
#include "shoal/scope/view.h"

namespace shoal::team {

constexpr int kMostDiagonals = 65;

struct Band {
  int n;
  int lower;    // subdiagonals
  int upper;    // superdiagonals
  int sides;    // right-hand sides that are solved for together
  int segment;  // the least that is wanted

  // Exchanges give the factor U so many superdiagonals.
  SHOAL_INLINE constexpr int reach() const { return lower + upper; }

  // Of a segment. It must have room for a checkpoint.
  SHOAL_INLINE constexpr int rows() const {
    const int least = (lower > 0 ? lower : 1) * (reach() + 1);
    const int whole = (least + segment - 1) / segment * segment;
    return whole < n ? whole : n;
  }

  // Before a segment's rows come those that the last left unfinished. After them there are zeros to
  // end the matrix, or the part of the solution that is known.
  SHOAL_INLINE constexpr int diagonal_length() const { return (rows() + 2 * lower) | 1; }
  SHOAL_INLINE constexpr int matrix_size() const {
    return (lower + reach() + 1) * diagonal_length();
  }
  SHOAL_INLINE constexpr int sides_size() const { return (lower + rows() + reach()) * sides; }
  SHOAL_INLINE constexpr Footprint footprint() const {
    return {matrix_size() + sides_size() + lower * reach() + reach() * sides + lower * sides};
  }
};

template <class Team, class V>
class BandSolver {
 public:
  SHOAL_INLINE BandSolver(Band band, V* scratch) : band_(band), scratch_(scratch) {}

  // `fetch(offset, first, count, to)` begins to fetch entries (i, i + offset) of `count` rows, as
  // zero where they are outside the matrix's columns.
  SHOAL_INLINE void solve(auto fetch, auto b, auto x) const {
    const int last = (band_.n - 1) / band_.rows();
    SHOAL_NO_UNROLL
    for (Int64 left = 0; left < b.columns; left += band_.sides) {
      SHOAL_NO_UNROLL
      for (int pass = -last; pass <= last; ++pass) {
        const int index = pass < 0 ? last + pass : last - pass;
        const int top = index * band_.rows();
        const Part part{top, left, band_.rows(), band_.sides};
        if (index > 0 && pass < 0)
          move_checkpoint(part, [&](Matrix<V> from, Part where) { x.flush(from, where); });
        if (index > 0 && pass > 0)
          move_checkpoint(part, [&](Matrix<V> to, Part where) { x.fetch(to, where); });
        SHOAL_UNROLL_SOME
        for (int offset = -band_.lower; offset <= band_.upper; ++offset)
          fetch(offset, top, band_.rows(),
                Matrix<V>{&a()(band_.lower, band_.lower + offset), 0, 1});
        b.fetch(sides().from(band_.lower, 0), part);
        b.await();

        const int begin = index == 0 ? band_.lower : 0;
        const int end = index == last ? band_.lower + band_.n - top : band_.rows();
        complete_segment(index > 0, index == last ? end : band_.lower + band_.rows());
        SHOAL_NO_UNROLL
        for (int k = begin; k < end; ++k) eliminate(k);
        Team::sync();
        if (pass < 0) {
          keep_unfinished_rows();
        } else {
          substitute(begin, end, index == last);
          x.flush(sides().from(band_.lower, 0), part);
        }
      }
    }
  }

 private:
  // Each diagonal is contiguous. Row `lower` is the segment's first.
  SHOAL_INLINE Matrix<V> a() const {
    const int length = band_.diagonal_length();
    return {scratch_ + band_.lower * length, 1 - length, length};
  }
  SHOAL_INLINE Matrix<V> sides() const { return {scratch_ + band_.matrix_size(), band_.sides, 1}; }
  // The start of the solution in the segment below.
  SHOAL_INLINE Matrix<V> known() const { return sides().shifted(band_.sides_size()); }
  // A checkpoint: the `lower` rows that have been pivot candidates but not pivots.
  SHOAL_INLINE Matrix<V> kept_sides() const { return known().from(band_.reach(), 0); }
  SHOAL_INLINE Matrix<V> kept_rows() const {
    return {kept_sides().from(band_.lower, 0).data, band_.reach(), 1};
  }

  // Unlike `for_each`, a lone lane does a few of these without a loop.
  static SHOAL_INLINE void share(int count, auto visit) {
    SHOAL_UNROLL_BY(Team::kLanes == 1 ? 8 : 1)
    for (int j = Team::lane(); j < count; j += Team::kLanes) visit(j);
  }

  SHOAL_INLINE void move_checkpoint(Part part, auto move) const {
    if (band_.lower == 0) return;
    move(kept_sides(), Part{part.top, part.left, band_.lower, band_.sides});
    move(Matrix<V>{kept_rows().data, 1, 1},
         Part{part.top + band_.lower, part.left, band_.lower * band_.reach(), 1});
  }

  // Adds what was not fetched: zeros for the fill-in and from row `end` on, and the kept rows.
  SHOAL_INLINE void complete_segment(bool has_kept_rows, int end) const {
    const int length = band_.diagonal_length();
    V* const fill = scratch_ + (band_.reach() + 1) * length;
    share(band_.lower * length, [&](int k) { fill[k] = V(0); });
    Team::sync();
    SHOAL_NO_UNROLL
    for (int i = 0; i < band_.lower; ++i) {
      share(band_.reach() + 1, [&](int j) { a()(end + i, end + i - band_.lower + j) = V(0); });
      share(band_.sides, [&](int j) { sides()(end + i, j) = V(0); });
      if (!has_kept_rows) continue;
      share(i + band_.reach() + 1,
            [&](int j) { a()(i, j) = j < band_.reach() ? kept_rows()(i, j) : V(0); });
      share(band_.sides, [&](int j) { sides()(i, j) = kept_sides()(i, j); });
    }
    Team::sync();
  }

  SHOAL_INLINE void keep_unfinished_rows() const {
    const int first = band_.rows();
    SHOAL_NO_UNROLL
    for (int i = 0; i < band_.lower; ++i) {
      share(band_.reach(), [&](int j) { kept_rows()(i, j) = a()(first + i, first + j); });
      share(band_.sides, [&](int j) { kept_sides()(i, j) = sides()(first + i, j); });
    }
    Team::sync();
  }

  // Every lane finds the pivot and the multipliers, and then updates its own columns.
  SHOAL_INLINE void eliminate(int k) const {
    using Index = IndexOf<V>;
    const Matrix<V> corner = a().from(k, k);
    const V head = corner(0, 0);
    V pivot = head;
    Index row(0);
    SHOAL_UNROLL
    for (int i = 1; i <= band_.lower; ++i) {
      const auto is_larger = pivot_size(corner(i, 0)) > pivot_size(pivot);
      pivot = select(is_larger, corner(i, 0), pivot);
      row = select(is_larger, Index(i), row);
    }
    const Divisor<V> divisor = pivot_divisor<ZeroPivot::kKeep>(pivot);
    V multipliers[kMostDiagonals];
    SHOAL_UNROLL
    for (int i = 1; i <= band_.lower; ++i)
      multipliers[i] = divisor.divide(select(row == Index(i), head, corner(i, 0)));

    const auto update = [&](Matrix<V> column) {
      const V top = column(0, 0);
      V chosen = top;
      SHOAL_UNROLL
      for (int i = 1; i <= band_.lower; ++i) chosen = select(row == Index(i), column(i, 0), chosen);
      SHOAL_UNROLL
      for (int i = 1; i <= band_.lower; ++i) {
        column(i, 0) =
            subtract_product(select(row == Index(i), top, column(i, 0)), multipliers[i], chosen);
      }
      column(0, 0) = chosen;
    };
    share(band_.reach(), [&](int j) { update(corner.from(0, 1 + j)); });
    share(band_.sides, [&](int j) { update(sides().from(k, j)); });
    if constexpr (Team::kLanes > 1) Team::sync();
    if (Team::lane() == 0) corner(0, 0) = pivot;
  }

  // A lane keeps to its own right-hand sides.
  SHOAL_INLINE void substitute(int begin, int end, bool is_last) const {
    for_each<Team>(0, band_.sides, [&](int side) {
      const Matrix<V> x = sides().from(0, side);
      for (int i = 0; i < band_.reach(); ++i) x(end + i, 0) = is_last ? V(0) : known()(i, side);
      SHOAL_UNROLL_BY(2)
      for (int k = end - 1; k >= begin; --k) {
        V sum = x(k, 0);
        SHOAL_UNROLL_SOME
        for (int j = band_.reach(); j > 0; --j)
          sum = subtract_product(sum, a()(k, k + j), x(k + j, 0));
        x(k, 0) = Divisor<V>(a()(k, k)).divide(sum);
      }
      if (begin > 0) return;
      for (int i = 0; i < band_.reach(); ++i) known()(i, side) = x(i, 0);
    });
    Team::sync();
  }

  Band band_;
  V* scratch_;
};

}  // namespace shoal::team
