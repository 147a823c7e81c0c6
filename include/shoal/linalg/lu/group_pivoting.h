// iamax and the scaling of one column, by a group of lanes.
//
// Done exactly, the search and the division cost more than the elimination that follows. So a step
// first guesses, with one reduction over the sizes' leading bits, and checks the guess. Only near a
// tie, or for a pivot that is zero or extreme, does the wave take the long way.
#pragma once

#include "shoal/core/divisor.h"
#include "shoal/linalg/lu/determinant.h"
#include "shoal/linalg/lu/pivot_candidate.h"
#include "shoal/scope/group/rows.h"

namespace shoal::group {

template <class T, int N, int kLanes>
class PivotColumn {
  using Tags = Positions<N, kLanes>;
  static constexpr int kSlots = Slots<N, kLanes>::kCount;

 public:
  int key;  // ends in the pivot row's tag
  T pivot;
  T entry[kSlots];

  // Finds the first largest entry from position k down, and divides all the entries by it.
  template <ZeroPivot kZeroPivot>
  SHOAL_INLINE void reduce(const Tags& tags, int k, int& status) {
    choose(tags, largest_word<kLanes, kSlots>([&](int s) {
             const int leading = PivotCandidate::high_word(entry[s]) & ~Tags::kTagMask;
             return select(tags.is_above(s, k), -1, leading | tags.tag(s));
           }));
    bool is_doubtful = !is_in_safe_range(pivot);
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      is_doubtful |= !tags.is_above(s, k) && pivot_size(entry[s]) > pivot_size(pivot);
    }

    const PivotColumn undivided = *this;
    const SafeRangeDivisor<T> by_pivot(pivot);
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) entry[s] = by_pivot.divide(entry[s]);
    if (wave::any(is_doubtful)) [[unlikely]] {
      *this = reduce_exactly<kZeroPivot>(undivided, tags, k);
      status = extend_status(status, pivot, k);
    }
  }

 private:
  SHOAL_INLINE void choose(const Tags& tags, int best) {
    key = best;
    pivot = tags.broadcast(key, [&](int s) { return entry[s]; });
  }

  // One copy of this serves every step.
  template <ZeroPivot kZeroPivot>
  static SHOAL_NO_INLINE PivotColumn reduce_exactly(PivotColumn column, Tags tags, int k) {
    PivotCandidate own[kSlots];
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s)
      own[s] = PivotCandidate::of(column.entry[s], tags.tag(s), !tags.is_above(s, k));
    column.choose(tags, PivotCandidate::best<T, kLanes>(own).tag);

    // A matrix gets the same bits whether or not its neighbours brought it here.
    const T pivot = column.pivot;
    const SafeRangeDivisor<T> quick(pivot);
    const auto careful = pivot_divisor<kZeroPivot>(pivot);
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      const T entry = column.entry[s];
      column.entry[s] = select(is_in_safe_range(pivot), quick.divide(entry), careful.divide(entry));
    }
    return column;
  }
};

// Brings the pivot row of `column` to position k, and updates LAPACK's `status`.
template <ZeroPivot kZeroPivot, class T, int N, int kLanes>
class PivotStep {
  using Matrix = Rows<T, N, kLanes>;

 public:
  SHOAL_INLINE PivotStep(Matrix& a, int k, int column, int& status)
      : a_(a), before_(a.position), k_(k) {
    SHOAL_UNROLL
    for (int s = 0; s < Matrix::kSlots; ++s) column_.entry[s] = a.entry[s][column];
    column_.template reduce<kZeroPivot>(before_, k, status);
    a.position.exchange(k, column_.key);
  }

  SHOAL_INLINE T pivot() const { return column_.pivot; }
  SHOAL_INLINE T pivot_row(int column) const {
    return before_.broadcast(column_.key, [&](int s) { return a_.entry[s][column]; });
  }
  // Names where the pivot row stood before the exchange.
  SHOAL_INLINE int key() const { return column_.key; }
  SHOAL_INLINE bool has_exchanged() const { return before_.position_of(key()) != k_; }

  SHOAL_INLINE bool is_chosen(int slot) const { return before_.is_named(slot, column_.key); }
  SHOAL_INLINE bool is_below(int slot) const { return a_.position.is_below(slot, k_); }
  // The slot's entry in the pivot column, over the pivot.
  SHOAL_INLINE T quotient(int slot) const { return column_.entry[slot]; }

 private:
  const Matrix& a_;
  Positions<N, kLanes> before_;
  int k_;
  PivotColumn<T, N, kLanes> column_;
};

}  // namespace shoal::group
