#include "shoal/lanes.h"

namespace lanes = shoal::lanes;

inline float power(float x) { return exp2f(x * float(1 / M_LN2)); }

template <class T, int n>
void softmax(const T (&x)[n], T (&y)[n]) {
  const float top = lanes::max(n, [&](int i) { return x[i]; });
  const float scale = 1 / lanes::sum(n, [&](int i) { return power(x[i] - top); });
  lanes::for_each(n, [&](int i) { y[i] = power(x[i] - top) * scale; });
}

// A CPU does better to keep the powers than to find them again.
template <class T, int n>
void softmax(const T (&x)[n], T (&y)[n], float (&powers)[n]) {
  const float top = lanes::max(n, [&](int i) { return x[i]; });
  const float scale = 1 / lanes::sum(n, [&](int i) { return powers[i] = power(x[i] - top); });
  lanes::for_each(n, [&](int i) { y[i] = powers[i] * scale; });
}
