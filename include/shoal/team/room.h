// One matrix's working memory, laid out as footprint.h measures it.
#pragma once

#include "shoal/core/scaled.h"
#include "shoal/team/footprint.h"
#include "shoal/team/team.h"

namespace shoal::team {

// A real tridiagonal or upper bidiagonal matrix.
template <class R>
struct Band {
  R* d;
  R* e;
  int n;
};

// The rotations of one sweep. The one at i mixes columns i and i + 1.
template <class R>
struct Rotations {
  R* cosines;
  R* sines;
};

template <class V>
struct Room {
  using R = RealOf<V>;

  Job job;
  V* matrices;
  V* vectors;

  SHOAL_INLINE Matrix<V> a() const {
    if (job.is_by_rows()) return {matrices, job.room_columns() | 1, 1};
    return {matrices, 1, job.rows() | 1};
  }

  // An SVD's other factor, or a strip of right-hand sides.
  SHOAL_INLINE Matrix<V> second() const {
    V* data = matrices + job.first_matrix_size();
    if (job.is_by_rows()) return {data, job.strip | 1, 1};
    return {data, 1, job.rank() | 1};
  }

  SHOAL_INLINE V* taus() const { return vectors; }
  SHOAL_INLINE V* spare() const { return vectors + job.rank(); }

  // Results are multiplied by one of these two, which are both NaN after a failure. The first
  // undoes the scaling of the matrix, and the second is 1.
  SHOAL_INLINE R& scale() const { return reals(0)[-2]; }
  SHOAL_INLINE R& unit() const { return reals(0)[-1]; }

  SHOAL_INLINE Band<R> band() const { return {reals(0), reals(1), job.rank()}; }
  SHOAL_INLINE IndexOf<V>* order() const { return reinterpret_cast<IndexOf<V>*>(reals(2)); }
  SHOAL_INLINE Rotations<R> rotations(int side) const {
    return {reals(3 + 2 * side), reals(4 + 2 * side)};
  }

 private:
  SHOAL_INLINE R* reals(int index) const {
    return reinterpret_cast<R*>(vectors + job.entry_count()) + 2 + index * job.rank();
  }
};

// Scales the matrix exactly, so that its largest entry is about 1, or with `headroom` only until
// that is so many binades short of overflowing. A matrix that is not finite becomes zero.
template <class Team, class V>
SHOAL_INLINE void normalise(Room<V> room, int headroom = kExponentLimit<V>) {
  using R = RealOf<V>;
  using Index = IndexOf<V>;
  const Matrix<V> a = room.a().transposed();
  const int rows = room.job.rows();
  const int columns = room.job.columns();
  Index field(0);
  for_each<Team>(0, columns, [&](int j) {
    SHOAL_UNROLL_SOME
    for (int i = 0; i < rows; ++i) field = larger(field, largest_exponent_field(a(j, i)));
  });
  field = Team::max(field);

  const auto is_finite = field < Index(2 * Format<ScalarOf<V>>::kBias + 1);
  Index exponent = exponent_from_field<V>(field);
  if (headroom < kExponentLimit<V>) {
    exponent = larger(smaller(exponent, Index(0)), exponent - Index(kExponentLimit<V> - headroom));
  }
  const R factor = power_of_two<V>(-exponent);
  for_each<Team>(0, columns, [&](int j) {
    overwrite<1>(a.from(j, 0), rows,
                 [&](int, int i) { return select(is_finite, a(j, i) * factor, V(0)); });
  });
  if (Team::lane() == 0) {
    room.unit() = select(is_finite, R(1), not_a_number<R>());
    room.scale() = room.unit() * power_of_two<V>(exponent);
  }
  Team::sync();
}

}  // namespace shoal::team
