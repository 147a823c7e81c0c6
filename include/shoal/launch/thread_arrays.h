// Moves one thread's matrix and right-hand sides between global memory and its registers.
#pragma once

#include "shoal/launch/assignment.h"
#include "shoal/scope/thread/matrix.h"

namespace shoal::launch {

// To its tile, a thread's whole array is one row.
template <class Value, int kLength>
using ThreadTile = group::Tile<Value, 1, kLength, 1>;

template <class Spec>
class ThreadArrays {
  using T = typename Spec::T;
  using Work = Assignment<Spec>;
  static constexpr int N = Spec::N;
  static constexpr int kColumns = Spec::kColumns;
  static_assert(Spec::kLanes == 1 && kColumns > 0);

 public:
  SHOAL_INLINE ThreadArrays(const Arguments& args, const Work& work) : args_(args), work_(work) {}

  // Begins to read b, which then arrives together with the matrix.
  SHOAL_INLINE void prefetch_right_hand_sides(const void* b) { work_.fetch(b_tile(), b); }

  // Also completes the fetches begun before it.
  SHOAL_INLINE auto load_matrix() {
    work_.fetch(a_tile(), args_.operands[0]);
    wave::finish_copies();
    a_tile().read_row(0, a_);
    return thread::view(a_, Fixed<N>(), Fixed<N>());
  }

  SHOAL_INLINE void store_matrix() {
    a_tile().write_row(0, a_);
    work_.flush(a_tile(), args_.results[0]);
  }

  // Lets `overwrite` turn a view of the right-hand sides into the solutions, and stores them.
  template <class Overwrite>
  SHOAL_INLINE void solve(Overwrite overwrite) {
    T stored[N * kColumns];
    T columns[N * kColumns];
    b_tile().read_row(0, stored);
    SHOAL_UNROLL
    for (int i = 0; i < N * kColumns; ++i) columns[i] = stored[stored_index(i)];
    overwrite(thread::view(columns, Fixed<N>(), Fixed<kColumns>()));
    SHOAL_UNROLL
    for (int i = 0; i < N * kColumns; ++i) stored[stored_index(i)] = columns[i];
    b_tile().write_row(0, stored);
    work_.flush(b_tile(), args_.results[0]);
  }

 private:
  static SHOAL_INLINE auto& a_tile() {
    return Work::template shared<Use::kMatrix, ThreadTile<T, N * N>>();
  }
  static SHOAL_INLINE auto& b_tile() {
    return Work::template shared<Use::kRightHandSides, ThreadTile<T, N * kColumns>>();
  }

  static SHOAL_INLINE constexpr int stored_index(int i) {
    return Spec::kOptions.layout == Layout::kRows ? i % kColumns * N + i / kColumns : i;
  }

  const Arguments& args_;
  const Work& work_;
  T a_[N * N];
};

}  // namespace shoal::launch
