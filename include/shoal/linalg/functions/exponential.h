// The matrix exponential, by a Taylor polynomial and repeated squaring. On Dual entries it also
// gives the Frechet derivative.
//
// The degree and the scaling follow from the norms of a^2 and a^3, with the bounds on the backward
// error of Al-Mohy and Higham. Unlike a Pade approximant, a polynomial needs nothing but products.
//
// A matrix near the identity would lose digits to the ones on its diagonal, and each squaring would
// double that error. So a power is kept as f + diag(ones), and an entry gives up its 1 only when it
// has decayed. Then too many squarings cost time, and no accuracy.
#pragma once

#include "shoal/blas/gemm.h"
#include "shoal/core/dual.h"
#include "shoal/scope/team/entries.h"

namespace shoal::team {

// The polynomial has this many terms for each product with a^3.
constexpr int kTermsPerStage = 3;

// More would cost more products than the squarings that they save.
template <class V>
constexpr int kMostStages = sizeof(ScalarOf<V>) == 4 ? 3 : 5;

// The norm up to which so many stages have a backward error below the unit roundoff.
template <class V>
SHOAL_INLINE constexpr double taylor_radius(int stages) {
  constexpr double kSingle[] = {1.123e-2, 2.495e-1, 7.795e-1};
  constexpr double kDouble[] = {1.386e-5, 9.065e-3, 8.957e-2, 2.996e-1, 6.410e-1};
  return sizeof(ScalarOf<V>) == 4 ? kSingle[stages - 1] : kDouble[stages - 1];
}

// With entries below two to this power, the squared norm of a^3 is finite up to size 256.
template <class V>
constexpr int kLargestCubedExponent = kExponentLimit<V> / 6 - 8;

// `Entry` is V or Dual<V>.
template <class Team, class V, class Entry>
class Exponential {
  using R = RealOf<V>;
  using Index = IndexOf<V>;
  static constexpr bool kIsDual = !kIsSame<V, Entry>;
  // An entry with a tangent takes twice the registers.
  static constexpr int kSide = kIsDual ? (Team::kTogether + 1) / 2 : Team::kTogether;

 public:
  static SHOAL_INLINE constexpr Footprint footprint(int n) {
    return {5 * size_for_gemm(n, n) * (kIsDual ? 2 : 1), (2 * n + 3) & -4};
  }

  SHOAL_INLINE explicit Exponential(Context<Team, V> context)
      : n_(context.spec.n), matrices_(context.matrices), vectors_(context.vectors) {}

  // Where the operand goes.
  SHOAL_INLINE Matrix<Entry> operand() const { return power(1); }

  // Returns where the result is, which is the same for all the teams that keep step.
  SHOAL_INLINE Matrix<Entry> evaluate() const {
    const Index prescaling = bound_entries();
    const Choice choice = choose_by_powers();
    const Index squarings = prescaling + choice.halvings;
    sum_series(choice);
    int side = 0;
    SHOAL_NO_UNROLL
    for (int k = 0; Team::any(k < highest(squarings)); ++k, side = 1 - side)
      square(side, Index(k) < squarings);
    const Matrix<Entry> result = buffer(side);
    for_each<Team>(0, n_,
                   [&](int i) { value_of(result(i, i)) = value_of(result(i, i)) + ones(side)[i]; });
    Team::sync();
    return result;
  }

  static SHOAL_INLINE Matrix<V> values(Matrix<Entry> a) {
    constexpr int kParts = kIsDual ? 2 : 1;
    return {reinterpret_cast<V*>(a.data), a.row_stride * kParts, kParts};
  }
  static SHOAL_INLINE Matrix<V> tangents(Matrix<Entry> a) { return values(a).shifted(1); }

 private:
  struct Choice {
    Index stages;
    Index halvings;
  };

  // Two that results go back and forth between, and then a, a^2 and a^3.
  SHOAL_INLINE Matrix<Entry> buffer(int index) const {
    return {reinterpret_cast<Entry*>(matrices_) + index * size_for_gemm(n_, n_),
            stride_for_gemm(n_), 1};
  }
  SHOAL_INLINE Matrix<Entry> power(int exponent) const { return buffer(1 + exponent); }
  SHOAL_INLINE V* ones(int side) const { return vectors_ + side * n_; }

  SHOAL_INLINE void multiply(Matrix<Entry> a, Matrix<Entry> b, Matrix<Entry> c, auto finish) const {
    // A CPU has one kernel for all sizes, and at the least its tiles would be mostly past the edge.
    if constexpr (Team::kLanes == 1 && kSide == 4) {
      if (n_ <= 6 && n_ != 4) return gemm<Team, 3>(a, b, c, n_, n_, n_, finish);
    }
    gemm<Team, kSide>(a, b, c, n_, n_, n_, finish);
  }

  // Halves a huge matrix some times, and returns how often. One that is not finite becomes all NaN.
  SHOAL_INLINE Index bound_entries() const {
    const Index field = largest_field<Team>(values(operand()), n_);
    const auto is_finite = field < Index(kNotFinite<V>);
    const Index excess = exponent_from_field<V>(field) - Index(kLargestCubedExponent<V>);
    if (!Team::any(highest(excess) > 0)) return Index(0);
    const Index halvings = select(is_finite, max(excess, Index(0)), Index(0));
    Team::sync();
    scale_entries<Team>(operand(), n_,
                        select(is_finite, power_of_two<V>(-halvings), not_a_number<R>()));
    return halvings;
  }

  // Also makes those powers.
  SHOAL_INLINE Choice choose_by_powers() const {
    R squares2(0);
    R squares3(0);
    SHOAL_NO_UNROLL
    for (int k = 2; k <= 3; ++k) {
      R squares(0);
      multiply(power(k - 1), power(1), power(k), [&](int, int, Entry sum) {
        squares = squares + squared_modulus(value_of(sum));
        return sum;
      });
      squares2 = squares3;
      squares3 = Team::sum(squares);
    }

    // The derivative of a term is larger than the term, so it gets one more stage.
    Choice choice{Index(kIsDual ? 2 : 1), Index(0)};
    SHOAL_UNROLL
    for (int stages = 1; stages <= kMostStages<V>; ++stages) {
      const double inverse = 1 / (taylor_radius<V>(stages) * taylor_radius<V>(stages));
      // The fourth and the sixth power of two measures of the norm over the radius.
      const R fourth = squares2 * R(static_cast<ScalarOf<V>>(inverse * inverse));
      const R sixth = squares3 * R(static_cast<ScalarOf<V>>(inverse * inverse * inverse));
      const auto is_outside = fourth > R(1) || sixth > R(1);
      if (stages < kMostStages<V>) {
        choice.stages = choice.stages + select(is_outside, Index(1), Index(0));
      } else {
        const Index halvings = max((exponent_of(fourth) + Index(3)) / Index(4),
                                   (exponent_of(sixth) + Index(5)) / Index(6));
        choice.halvings = select(is_outside, halvings, Index(0));
      }
    }
    return choice;
  }

  // Sets the `ones` of a new f, from those that it `had(i)`.
  SHOAL_INLINE void settle_diagonal(int side, auto had) const {
    for_each<Team>(0, n_, [&](int i) {
      V& entry = value_of(buffer(side)(i, i));
      const R given_up = select(real_part(entry) < R(-0.5F), had(i), R(0));
      entry = entry + V(given_up);
      ones(side)[i] = V(had(i) - given_up);
    });
    Team::sync();
  }

  // Horner's rule in a^3, as by Paterson and Stockmeyer. A matrix of lower degree than its
  // neighbours has zeros for its first coefficients. The sum ends on side 0.
  SHOAL_INLINE void sum_series(Choice choice) const {
    constexpr int kStages = kMostStages<V> + (kIsDual ? 1 : 0);
    const R scale = power_of_two<V>(-choice.halvings);
    const R cube = scale * scale * scale;
    bool is_first = true;
    SHOAL_NO_UNROLL
    for (int stage = kStages - 1; stage >= 0; --stage) {
      if (!Team::any(stage < highest(choice.stages))) continue;
      R coefficients[kTermsPerStage];
      R factor = select(Index(stage) < choice.stages, scale, R(0));
      SHOAL_UNROLL
      for (int k = 0; k < kTermsPerStage; ++k, factor = factor * scale)
        coefficients[k] = factor * R(inverse_factorial<kStages>(stage, k + 1));

      const int side = stage % 2;
      const auto finish = [&](int i, int j, Entry sum) {
        sum = sum * cube;
        SHOAL_UNROLL
        for (int k = kTermsPerStage; k > 0; --k)
          sum = add_scaled(sum, power(k)(i, j), coefficients[k - 1]);
        return sum;
      };
      if (is_first) {
        for_each_entry<Team>(n_,
                             [&](int i, int j) { buffer(side)(i, j) = finish(i, j, Entry(0)); });
      } else {
        multiply(power(3), buffer(1 - side), buffer(side), finish);
      }
      is_first = false;
    }
    settle_diagonal(0, [](int) { return R(1); });
  }

  // Of the `term`th in a stage. A table would have to be in memory.
  template <int kStages>
  static SHOAL_INLINE ScalarOf<V> inverse_factorial(int stage, int term) {
    ScalarOf<V> found = 0;
    double factorial = 1;
    SHOAL_UNROLL
    for (int k = 0; k < kStages * kTermsPerStage; ++k) {
      factorial *= k + 1;
      if (k / kTermsPerStage == stage && k % kTermsPerStage + 1 == term)
        found = static_cast<ScalarOf<V>>(1 / factorial);
    }
    return found;
  }

  // (f + d)^2 = (f^2 + d f + f d) + d, for a diagonal d of zeros and ones.
  SHOAL_INLINE void square(int side, auto is_wanted) const {
    const Matrix<Entry> f = buffer(side);
    multiply(f, f, buffer(1 - side), [&](int i, int j, Entry sum) {
      const R weight = real_part(ones(side)[i]) + real_part(ones(side)[j]);
      return select(is_wanted, add_scaled(sum, f(i, j), weight), f(i, j));
    });
    settle_diagonal(1 - side, [&](int i) { return real_part(ones(side)[i]); });
  }

  int n_;
  V* matrices_;
  V* vectors_;
};

}  // namespace shoal::team
