// stedc: the eigenproblem of a real tridiagonal matrix, by Cuppen's divide and conquer.
//
// The matrix is torn into single entries, and neighbouring blocks are merged in pairs until one is
// left. Each lane finds one value of a merge, where in a QR iteration all would wait for one lane.
// A merge's vectors are never stored: their entries are worked out as they multiply the vectors so
// far. Small values get errors in proportion to the largest, so a graded matrix does not come here.
#pragma once

#include "shoal/linalg/orthogonal/iteration.h"
#include "shoal/linalg/orthogonal/pivoting.h"
#include "shoal/linalg/orthogonal/secular.h"

namespace shoal::team {

// No other team keeps step with `Team`, and V is one matrix's value.
template <class Team, class V, int N>
class DivideAndConquer {
  using R = RealOf<V>;

 public:
  SHOAL_INLINE explicit DivideAndConquer(Scratch<V> scratch) : scratch_(scratch) {}

  // Leaves the values in `diagonals().d`, and multiplies `a` by their vectors.
  SHOAL_INLINE void run() const {
    const int exponent = tear();
    SHOAL_NO_UNROLL
    for (int level = count_levels() - 1; level >= 0; --level) {
      for_each<Team>(0, N, [&](int i) { put_in_order(Merge::around(i, level), i); });
      Team::sync();
      bool has_rotations = false;
      for_each<Team>(0, 1 << level, [&](int k) { has_rotations |= deflate(Merge(k, level)); });
      Team::sync();
      if (Team::max(has_rotations ? 1 : 0) > 0) rotate_columns();
      if (!find_roots(level)) return record_outcome<Team>(scratch_, false);
      multiply_by_vectors(level);
    }
    for_each<Team>(0, N, [&](int i) { values()[i] = values()[i] * power_of_two<R>(exponent); });
    record_outcome<Team>(scratch_, true);
  }

 private:
  // A level has 2^level blocks of nearly equal sizes, each made of two from the level below.
  struct Merge {
    int begin;
    int middle;
    int end;

    SHOAL_INLINE Merge(int k, int level)
        : begin(k * N >> level),
          middle((2 * k + 1) * N >> (level + 1)),
          end((k + 1) * N >> level) {}

    static SHOAL_INLINE Merge around(int i, int level) {
      return {static_cast<int>(static_cast<unsigned>(((i + 1) << level) - 1) / N), level};
    }
    SHOAL_INLINE bool has_halves() const { return end - begin > 1; }
  };

  // One of a merge's vectors, but for its norm. Entry i is that of the column `columns()[i]`.
  struct Vector {
    Root<R> root;
    int begin;
    int end;  // `begin` if there is no such vector
  };

  static constexpr int count_levels() {
    int levels = 0;
    while (1 << levels < N) ++levels;
    return levels;
  }

  // By column: the values so far, and the first and the last row of their block's real vectors.
  SHOAL_INLINE R* values() const { return scratch_.diagonals().d; }
  SHOAL_INLINE R* first_row() const { return scratch_.reals(3); }
  SHOAL_INLINE R* last_row() const { return scratch_.reals(4); }

  // In the order of each merge's values. Deflation leaves the first `counts()[begin]`.
  SHOAL_INLINE int* columns() const { return scratch_.order(); }
  SHOAL_INLINE R* poles() const { return scratch_.reals(5); }
  SHOAL_INLINE R* weights() const { return scratch_.reals(6); }
  SHOAL_INLINE int* counts() const { return reinterpret_cast<int*>(scratch_.reals(7)); }

  // Deflation's rotations, each of the two columns in a pair. The roots then take their place.
  SHOAL_INLINE int* pairs() const { return reinterpret_cast<int*>(scratch_.reals(8)); }
  SHOAL_INLINE Rotations<R> rotations() const { return {scratch_.reals(9), scratch_.reals(10)}; }
  SHOAL_INLINE R* origins() const { return scratch_.reals(9); }
  SHOAL_INLINE R* offsets() const { return scratch_.reals(10); }
  static_assert(kDivisionArrays == 11);

  SHOAL_INLINE R coupling(Merge merge) const { return scratch_.diagonals().e[merge.middle - 1]; }
  SHOAL_INLINE Root<R> root(int i) const { return {origins()[i], offsets()[i]}; }
  SHOAL_INLINE Secular<R> secular(Merge merge) const {
    return {poles() + merge.begin, weights() + merge.begin, counts()[merge.begin]};
  }

  // Scales the entries to below 1, and returns the exponent that undoes that. Each entry beside the
  // diagonal becomes a matrix of rank one, whose own diagonal is taken from the values.
  SHOAL_INLINE int tear() const {
    R* const e = scratch_.diagonals().e;
    const auto beside = [&](int i) { return i >= 0 && i < N - 1 ? abs(e[i]) : R(0); };
    int exponent = -kExponentLimit<R>;
    for_each<Team>(0, N, [&](int i) {
      exponent = max(exponent, exponent_of(max(abs(values()[i]), beside(i))));
    });
    exponent = Team::max(exponent);
    const R factor = power_of_two<R>(-exponent);
    for_each<Team>(0, N, [&](int i) {
      values()[i] = (values()[i] - (beside(i - 1) + beside(i))) * factor;
      first_row()[i] = last_row()[i] = R(1);
    });
    Team::sync();
    for_each<Team>(0, N - 1, [&](int i) { e[i] = e[i] * factor; });
    Team::sync();
    return exponent;
  }

  // Column i takes its place among the merge's, with its entry of z for a weight.
  SHOAL_INLINE void put_in_order(Merge merge, int i) const {
    rotations().sines[i] = R(0);
    if (!merge.has_halves()) return;
    const R value = values()[i];
    int place = merge.begin;
    SHOAL_UNROLL_SOME
    for (int j = merge.begin; j < merge.end; ++j)
      place += values()[j] < value || (values()[j] == value && j < i) ? 1 : 0;
    R& inner = i < merge.middle ? last_row()[i] : first_row()[i];
    columns()[place] = i;
    poles()[place] = value;
    weights()[place] = i >= merge.middle && coupling(merge) < R(0) ? -inner : inner;
    inner = R(0);
  }

  // laed2. Leaves out the columns whose entry of z is negligible, or can be rotated into that of a
  // neighbour with nearly the same value. Returns whether there was such a rotation.
  SHOAL_INLINE bool deflate(Merge merge) const {
    const R rho = merge.has_halves() ? abs(coupling(merge)) : R(0);
    const R tolerance = R(2) * unit_roundoff<R>();
    bool has_rotations = false;
    int kept = merge.begin - 1;
    R last_pole(0);
    R last_z(0);
    SHOAL_NO_UNROLL
    for (int i = merge.begin; i < merge.end && merge.has_halves(); ++i) {
      const int column = columns()[i];
      R pole = poles()[i];
      R z = weights()[i];
      if (rho * abs(z) <= tolerance) continue;
      const R gap = pole - last_pole;
      const R squares = fma(z, z, last_z * last_z);
      if (kept >= merge.begin && gap * abs(z * last_z) <= tolerance * squares) {
        const Rotation<R> rotation(z, last_z, Care<R, false>{});
        rotation.record(rotations(), i);
        pairs()[i] = column * kRowLimit + columns()[kept];
        has_rotations = true;
        // Each value moves from the nearer end of the gap, so that neither leaves it.
        const R shift = gap * squared_modulus(min(abs(rotation.cosine), abs(rotation.sine)));
        const bool stays = abs(z) > abs(last_z);
        values()[columns()[kept]] = stays ? last_pole + shift : pole - shift;
        pole = stays ? pole - shift : last_pole + shift;
        z = rotation.length;
      } else {
        ++kept;
      }
      columns()[kept] = column;
      poles()[kept] = last_pole = pole;
      weights()[kept] = rho * z * abs(z);
      last_z = z;
    }
    counts()[merge.begin] = kept + 1 - merge.begin;
    return has_rotations;
  }

  // The first and the last row count as two more.
  SHOAL_INLINE void rotate_columns() const {
    const auto rotate_row = [&]<class T>(T* row, int stride) {
      SHOAL_NO_UNROLL
      for (int i = 1; i < N; ++i) {
        const R sine = rotations().sines[i];
        if (sine == R(0)) continue;
        const R cosine = rotations().cosines[i];
        T& kept = row[pairs()[i] / kRowLimit * stride];
        T& dropped = row[pairs()[i] % kRowLimit * stride];
        const T sum = add_scaled(kept * cosine, dropped, sine);
        dropped = add_scaled(dropped * cosine, kept, -sine);
        kept = sum;
      }
    };
    const Matrix<V> a = scratch_.a();
    if (scratch_.job.has_vectors)
      for_each<Team>(0, N, [&](int i) { rotate_row(&a(i, 0), a.column_stride); });
    for_each<Team>(0, 2, [&](int i) { rotate_row(i == 0 ? first_row() : last_row(), 1); });
    Team::sync();
  }

  // Also replaces the weights with the entries of z that are consistent with the roots. Returns
  // whether all were found.
  SHOAL_INLINE bool find_roots(int level) const {
    const auto for_each_pole = [&](auto visit) SHOAL_INLINE_LAMBDA {
      for_each<Team>(0, N, [&](int i) SHOAL_INLINE_LAMBDA {
        const Merge merge = Merge::around(i, level);
        if (i - merge.begin < counts()[merge.begin]) visit(merge, i);
      });
      Team::sync();
    };
    int field = 0;
    for_each_pole([&](Merge merge, int i) SHOAL_INLINE_LAMBDA {
      const Root<R> found = secular(merge).find_root(i - merge.begin, R(2) * abs(coupling(merge)));
      origins()[i] = found.origin;
      offsets()[i] = found.offset;
      values()[columns()[i]] = found.value();
      field = max(field, largest_exponent_field(found.offset));
    });
    for_each_pole([&](Merge merge, int i) SHOAL_INLINE_LAMBDA {
      weights()[i] = secular(merge).consistent_entry(i - merge.begin,
                                                     [&](int j) { return root(merge.begin + j); });
    });
    return Team::max(field) < kNotFinite<R>;
  }

  // Lanes take the vectors, and if there are enough of them, several sets take different rows.
  static constexpr int kSets = Team::kLanes > N ? Team::kLanes / N : 1;
  static constexpr int kAcross = Team::kLanes / kSets;
  static constexpr int kSlots = (N + kAcross - 1) / kAcross;
  // Of the sums in a lane's registers.
  static constexpr int kSumBytes = 128;
  // Rows from global memory pass through what any GPU has left of its shared memory.
  static constexpr int kStageBytes =
      47 * 1024 - kSizedJob<Team, Method::kEigh>.vector_size(!kIsSame<V, R>) * sizeof(V);
  static constexpr int kMostRows = [] {
    constexpr int kSummed = (kSumBytes - 1) / (kSlots * sizeof(V)) + 1;
    constexpr int kStaged = kStageBytes / (kSets * (N | 1) * sizeof(V));
    return IsOffChip<Team> && kStaged < kSummed ? kStaged : kSummed;
  }();
  static constexpr int kRounds = (N - 1) / (kMostRows * kSets) + 1;
  static constexpr int kRows = (N - 1) / (kRounds * kSets) + 1;

  static SHOAL_INLINE int own_set() { return kSets == 1 ? 0 : Team::lane() / kAcross; }
  static SHOAL_INLINE int own_place(int slot) {
    return (slot - own_set()) * kAcross + Team::lane();
  }

  SHOAL_INLINE Vector vector_at(int i, int level) const {
    if (i >= N || own_set() >= kSets) return {};
    const int begin = Merge::around(i, level).begin;
    if (i - begin >= counts()[begin]) return {};
    return {root(i), begin, begin + counts()[begin]};
  }

  // Calls `visit(column, entry)`.
  template <int kUnrolling>
  SHOAL_INLINE void for_each_entry(Vector vector, auto visit) const {
    SHOAL_UNROLL_BY(kUnrolling)
    for (int i = vector.begin; i < vector.end; ++i)
      visit(columns()[i],
            weights()[i] * safe_range_reciprocal(vector.root.distance_to(poles()[i])));
  }

  // Each root's vector goes to its pole's column, once every lane has read that.
  SHOAL_INLINE void multiply_by_vectors(int level) const {
    Vector vectors[kSlots];
    R scales[kSlots];
    R firsts[kSlots] = {};
    R lasts[kSlots] = {};
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      vectors[s] = vector_at(own_place(s), level);
      R squares(0);
      for_each_entry<4>(vectors[s], [&](int column, R entry) {
        squares = fma(entry, entry, squares);
        firsts[s] = fma(entry, first_row()[column], firsts[s]);
        lasts[s] = fma(entry, last_row()[column], lasts[s]);
      });
      scales[s] = reciprocal_sqrt(squares);
    }
    Team::sync();
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      if (vectors[s].begin == vectors[s].end || own_set() > 0) continue;
      first_row()[columns()[own_place(s)]] = firsts[s] * scales[s];
      last_row()[columns()[own_place(s)]] = lasts[s] * scales[s];
    }
    SHOAL_NO_UNROLL
    for (int round = 0; round < kRounds && scratch_.job.has_vectors; ++round) {
      if constexpr (IsOffChip<Team>) {
        multiply_staged_rows(vectors, scales, round * kSets * kRows);
      } else {
        multiply_rows<N>(vectors, scales, scratch_.a(), (round * kSets + own_set()) * kRows);
      }
    }
    Team::sync();
  }

  // Every lane reads all of a round's rows, which it should not do from global memory.
  SHOAL_INLINE void multiply_staged_rows(const Vector (&vectors)[kSlots], const R (&scales)[kSlots],
                                         int first) const {
    constexpr int kHeight = kSets * kRows;
    const Matrix<V> stage{Team::template shared_memory<V[kHeight * (N | 1)]>(), N | 1, 1};
    const Matrix<V> a = scratch_.a().from(first, 0);
    const auto for_each_own = [&](auto visit) SHOAL_INLINE_LAMBDA {
      const int i = Team::lane() % kHeight;
      constexpr int kStep = Team::kLanes / kHeight;
      if (Team::lane() >= kStep * kHeight || first + i >= N) return;
      SHOAL_UNROLL_BY(8)
      for (int j = Team::lane() / kHeight; j < N; j += kStep) visit(i, j);
    };
    for_each_own([&](int i, int j) { stage(i, j) = a(i, j); });
    Team::sync();
    multiply_rows<kHeight>(vectors, scales, stage, own_set() * kRows);
    Team::sync();
    for_each_own([&](int i, int j) { a(i, j) = stage(i, j); });
  }

  template <int kHeight>
  SHOAL_INLINE void multiply_rows(const Vector (&vectors)[kSlots], const R (&scales)[kSlots],
                                  Matrix<V> rows, int first) const {
    // Near the end it reads rows that are not its own, and drops their sums.
    const int top = min(first, kHeight - kRows);
    const Matrix<V> a = rows.from(top, 0);
    V sums[kSlots][kRows];
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      SHOAL_UNROLL
      for (int r = 0; r < kRows; ++r) sums[s][r] = V(0);
      for_each_entry<2>(vectors[s], [&](int column, R entry) SHOAL_INLINE_LAMBDA {
        SHOAL_UNROLL
        for (int r = 0; r < kRows; ++r) sums[s][r] = add_scaled(sums[s][r], a(r, column), entry);
      });
    }
    Team::sync();
    SHOAL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      if (vectors[s].begin == vectors[s].end) continue;
      const int column = columns()[own_place(s)];
      SHOAL_UNROLL
      for (int r = 0; r < kRows; ++r)
        if (kHeight % kRows == 0 ? first < kHeight : top + r >= first)
          a(r, column) = sums[s][r] * scales[s];
    }
    // The rows that the next round reads and drops may be these.
    if constexpr (!IsOffChip<Team> && kRounds > 1 && kRounds * kSets * kRows > N) Team::sync();
  }

  Scratch<V> scratch_;
};

}  // namespace shoal::team
