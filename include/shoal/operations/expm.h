// The matrix exponential and its derivative, on one item. The arguments are as in qr.h.
#pragma once

#include "shoal/linalg/functions/exponential.h"
#include "shoal/scope/view.h"

namespace shoal::operations {

struct Expm {
  static SHOAL_INLINE constexpr team::Footprint footprint(Spec spec, bool /*is_complex*/) {
    return team::Exponential<team::Solo<>, float, float>::footprint(spec.n);
  }

  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto a, auto exponential) {
    const team::Exponential<Team, V, V> method(context);
    a.fetch(method.operand());
    a.await();
    exponential.flush(method.evaluate());
  }
};

struct ExpmFrechet {
  static SHOAL_INLINE constexpr team::Footprint footprint(Spec spec, bool /*is_complex*/) {
    return team::Exponential<team::Solo<>, float, Dual<float>>::footprint(spec.n);
  }

  template <class Team, class V>
  static SHOAL_INLINE void run(team::Context<Team, V> context, auto a, auto direction,
                               auto derivative, auto exponential) {
    using Method = team::Exponential<Team, V, Dual<V>>;
    const Method method(context);
    const int n = context.spec.n;
    const team::Matrix<V> tangents = Method::tangents(method.operand());
    a.load(Method::values(method.operand()));
    direction.load(tangents);

    // The direction is brought to about 1, so that its size cannot make a power overflow.
    const IndexOf<V> exponent = exponent_from_field<V>(team::largest_field<Team>(tangents, n));
    team::scale_entries<Team>(tangents, n, power_of_two<V>(-exponent));
    const auto result = method.evaluate();
    team::scale_entries<Team>(Method::tangents(result), n, power_of_two<V>(exponent));

    derivative.store(Method::tangents(result), AsItIs{});
    exponential.store(Method::values(result), AsItIs{});
  }
};

}  // namespace shoal::operations
