// Sums of dual numbers, for the automatic derivatives of an operation that has sums.
#pragma once

#include "shoal/op/dual.h"
#include "shoal/op/sum.h"

namespace shoal::op {

// Forward mode sums the tangents. Reverse mode pairs each with its entry's cotangent.
template <class R>
struct Sink<dual::Number<R>> {
  using Term = dual::Number<R>;

  Sink<R> tangents;
  const R* cotangents = nullptr;
  R* pairing = nullptr;

  SHOAL_INLINE Sink after(Int64 entries, bool is_inside) const {
    return {tangents.after(entries, is_inside), cotangents, pairing};
  }
  SHOAL_INLINE void add(Term term) const {
    if (pairing == nullptr) {
      tangents.add(term.tangent);
    } else if (tangents.is_open) {
      *pairing += dual::chain(term.tangent, cotangents[tangents.index]);
    }
  }
};

namespace dual {

template <class A>
SHOAL_INLINE Sum<Lifted<A>> sum_tangents(Sum<A> tangents) {
  return Sum<Lifted<A>>({bit_cast<Sink<EntryOf<A>>>(tangents)});
}

template <class A>
SHOAL_INLINE EntryOf<A> zero_like(const A& /*array*/) {
  return 0;
}

template <class A>
SHOAL_INLINE Sum<Lifted<A>> sum_pairings(const A& cotangents, EntryOf<A>& pairing) {
  const auto* first = reinterpret_cast<const EntryOf<A>*>(&cotangents);
  return Sum<Lifted<A>>({{nullptr, 0, 1, true}, first, &pairing});
}

}  // namespace dual

}  // namespace shoal::op
