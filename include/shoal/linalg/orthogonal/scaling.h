// Scales a matrix by a power of two before it is reduced, as lascl does, so that nothing overflows.
#pragma once

#include "shoal/linalg/orthogonal/scratch.h"
#include "shoal/linalg/outcome.h"
#include "shoal/scope/team/rows.h"

namespace shoal::team {

// A reflection can make an entry larger than the matrix's by twice the root of its rows.
constexpr int kQrHeadroom = 8;

// The exponent fields of a matrix's largest entry, and of that in the least of one lane's columns.
template <class Index>
struct Fields {
  Index largest;
  Index least;
};

// From the matrix's largest field, sets `scale` and `unit`, and returns the function that scales an
// entry exactly. A matrix that is not finite becomes zero, if it would be iterated on. QR scales
// down only as far as it must, or it could lose a small column.
template <class Team, class V>
SHOAL_INLINE auto choose_scaling(Scratch<V> scratch, IndexOf<V> largest) {
  using R = RealOf<V>;
  using Index = IndexOf<V>;
  const auto is_finite = largest < Index(kNotFinite<V>);
  const Index limit(kExponentLimit<V>);
  const Index size = exponent_from_field<V>(largest);
  const Index exponent = scratch.job.iterates()
                             ? max(size - Index(kWorkingExponent<V>), -limit)
                             : max(min(size, Index(0)), size - limit + Index(kQrHeadroom));
  record_scaling<Team, V>(scratch, is_finite, exponent);
  const R factor = power_of_two<V>(-exponent);
  const bool iterates = scratch.job.iterates();
  return [=](V x) { return (iterates ? select(is_finite, x, V(0)) : x) * factor; };
}

// Scales the matrix, and returns its fields from before.
template <class Team, class V>
SHOAL_INLINE Fields<IndexOf<V>> normalise(Scratch<V> scratch) {
  using Index = IndexOf<V>;
  const Matrix<V> a = scratch.a().transposed();
  const int rows = scratch.job.rows();
  const int columns = scratch.job.columns();
  const Index not_finite(kNotFinite<V>);
  Fields<Index> fields{Index(0), not_finite};
  for_each<Team>(0, columns, [&](int j) {
    const Index field = row_field(a, j, 0, rows);
    fields = {max(fields.largest, field), min(fields.least, field)};
  });
  fields.largest = Team::max(fields.largest);
  const auto scaled = choose_scaling<Team>(scratch, fields.largest);
  for_each<Team>(0, columns, [&](int j) {
    overwrite<1, kLoadsInFlight<Team, V>>(a.from(j, 0), rows,
                                          [&](int, int i) { return scaled(a(j, i)); });
  });
  Team::sync();
  return fields;
}

}  // namespace shoal::team
