// The eigenproblem of a diagonal matrix plus one of rank one, D + z z^T, as in laed4 and laed3.
//
// Its eigenvalues are the roots of the secular function f(x) = 1 + sum z_i^2 / (d_i - x). There is
// one between each two poles d_i, and one beyond the last. The matrix has a norm of about 1.
#pragma once

#include "shoal/core/divisor.h"
#include "shoal/scope/team/entries.h"

namespace shoal::team {

// A root as its distance from the nearest pole, from which its distance from every pole follows
// with a small relative error.
template <class R>
struct Root {
  R origin;
  R offset;

  SHOAL_INLINE R value() const { return origin + offset; }
  SHOAL_INLINE R distance_to(R pole) const { return (pole - origin) - offset; }
};

template <class R>
struct Secular {
  const R* poles;    // which ascend strictly
  const R* weights;  // z_i^2, with the sign of z_i
  int count;

  // The root above pole k, or NaN if it is not found. `total` is about the sum of the weights.
  SHOAL_INLINE Root<R> find_root(int k, R total) const {
    if (count == 1) return {poles[0], abs(weights[0])};
    const bool is_last = k + 1 == count;
    const int left = is_last ? k - 1 : k;
    Root<R> x{poles[k], (is_last ? total : poles[k + 1] - poles[k]) * R(0.5F)};
    Sums sums = evaluate(x, left);
    const bool starts_right = is_last || sums.f < R(0);
    if (starts_right && !is_last) x = {poles[k + 1], -x.offset};
    const R other = poles[starts_right ? left : left + 1] - x.origin;

    R lower = min(x.offset, R(0));
    R upper = is_last ? total + total : max(x.offset, R(0));
    SHOAL_NO_UNROLL
    for (int step = 0; step < kMostSteps; ++step) {
      if (abs(sums.f) <= unit_roundoff<R>() * sums.magnitude) return x;
      lower = select(sums.f < R(0), x.offset, lower);
      upper = select(sums.f < R(0), upper, x.offset);
      const R next = interpolate(sums, x.offset, other, is_last);
      const bool is_inside = lower < next && next < upper;
      // The error after a step is about the step's square, relative to the offset.
      if (abs(next - x.offset) <= least_step() * abs(x.offset))
        return {x.origin, select(is_inside, next, x.offset)};
      x.offset = select(is_inside, next, (lower + upper) * R(0.5F));
      if (x.offset == lower || x.offset == upper) return x;
      sums = evaluate(x, left);
    }
    return {x.origin, not_a_number<R>()};
  }

  // Gu and Eisenstat's z_i, for which the roots as found are exact. Eigenvectors that are made from
  // it are orthogonal, however close their values are.
  SHOAL_INLINE R consistent_entry(int i, auto root) const {
    const R pole = poles[i];
    R product(1);
    SHOAL_UNROLL_SOME
    for (int j = 0; j < count; ++j) {
      const R gap = select(j == i, R(1), pole - poles[j]);
      product = product * (root(j).distance_to(pole) * safe_range_reciprocal(gap));
    }
    return copy_sign(sqrt(abs(product)), weights[i]);
  }

 private:
  // About three are usual. The slowest steps halve the offset, which is at least a roundoff cubed.
  static constexpr int kMostSteps = 5 * Format<R>::kFractionBits;

  struct Sums {
    R f;
    R magnitude;  // of its terms, which bounds its error
    R left_slope;
    R right_slope;
  };

  static SHOAL_INLINE R least_step() { return power_of_two<R>(-Format<R>::kFractionBits / 2 - 2); }

  // The poles up to `left` count as on the left.
  SHOAL_INLINE Sums evaluate(Root<R> x, int left) const {
    Sums sums{R(1), R(1), R(0), R(0)};
    SHOAL_UNROLL_SOME
    for (int i = 0; i < count; ++i) {
      const R reciprocal = safe_range_reciprocal(x.distance_to(poles[i]));
      const R term = abs(weights[i]) * reciprocal;
      sums.f = sums.f + term;
      sums.magnitude = sums.magnitude + abs(term);
      if (i <= left) {
        sums.left_slope = fma(term, reciprocal, sums.left_slope);
      } else {
        sums.right_slope = fma(term, reciprocal, sums.right_slope);
      }
    }
    return sums;
  }

  // Li's middle way: the root of c + weight / (0 - x) + other_weight / (other - x), in which each
  // pole stands for all those on its side, and gives their slope at `offset`. It solves for the
  // root and not for a step, which would cancel if the root were far nearer to its pole.
  static SHOAL_INLINE R interpolate(Sums sums, R offset, R other, bool is_last) {
    const R own_term = select(other < R(0), sums.right_slope, sums.left_slope) * -offset;
    const R other_term = select(other < R(0), sums.left_slope, sums.right_slope) * (other - offset);
    const R weight = own_term * -offset;
    const R other_weight = other_term * (other - offset);
    const R c = sums.f - own_term - other_term;

    const R sum = fma(c, other, other_weight);
    const R root = sqrt(fma(sum - weight, sum - weight, R(4) * weight * other_weight));
    const R signed_root = is_last ? -root : root;
    const R linear = sum + weight;
    const bool cancels = (linear > R(0)) != is_last;
    return select(cancels, (weight + weight) * other, linear - signed_root) *
           safe_range_reciprocal(select(cancels, linear + signed_root, c + c));
  }
};

}  // namespace shoal::team
