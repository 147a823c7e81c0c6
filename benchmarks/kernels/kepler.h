// Solves Kepler's equation, mean = angle - e sin(angle), by Newton's method.
#include "shoal/simd.h"

template <class T>
void kepler(T mean, T e, T& angle, float tolerance) {
  angle = mean + e * sin(mean);
  for (int step = 0; step < 30; ++step) {
    T sine, cosine;
    sincos(angle, &sine, &cosine);
    const T error = angle - e * sine - mean;
    const auto is_far = fabs(error) > tolerance;
    if (!shoal::simd::any(is_far)) break;
    angle = shoal::simd::select(is_far, angle - error / (1 - e * cosine), angle);
  }
}
