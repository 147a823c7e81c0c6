// The recurrence of a selective state-space layer, for one channel, with a lane for each state:
// h[t] = exp(dt[t] a) h[t - 1] + dt[t] x[t] b[t], and y[t] = c[t] . h[t].
#include "shoal/lanes.h"

namespace lanes = shoal::lanes;

template <class T, int length, int n>
void scan(const T (&x)[length], const T (&dt)[length], const T (&a)[n], const T (&b)[length][n],
          const T (&c)[length][n], T (&y)[length], T (&h)[n]) {
  lanes::for_each(n, [&](int i) { h[i] = 0; });
  for (int t = 0; t < length; ++t) {
    y[t] = lanes::sum(n, [&](int i) {
      h[i] = exp(dt[t] * a[i]) * h[i] + dt[t] * x[t] * b[t][i];
      return c[t][i] * h[i];
    });
  }
}

// Finds the states again, and then goes back through them. Channels share b and c.
template <class T, int length, int n>
void scan_backward(const T (&x)[length], const T (&dt)[length], const T (&a)[n],
                   const T (&b)[length][n], const T (&c)[length][n], const T (&y_bar)[length],
                   T (&x_bar)[length], T (&dt_bar)[length], T (&a_bar)[n],
                   shoal::Sum<T[length][n]> b_bar, shoal::Sum<T[length][n]> c_bar, T (&h)[n],
                   T (&a_sum)[n], T (&before)[length][n]) {
  lanes::for_each(n, [&](int i) { h[i] = 0; });
  for (int t = 0; t < length; ++t) {
    lanes::for_each(n, [&](int i) {
      before[t][i] = h[i];
      h[i] = exp(dt[t] * a[i]) * h[i] + dt[t] * x[t] * b[t][i];
      c_bar[t][i] += y_bar[t] * h[i];
    });
  }
  auto& h_bar = h;
  lanes::for_each(n, [&](int i) { h_bar[i] = a_sum[i] = 0; });
  for (int t = length - 1; t >= 0; --t) {
    const T by_input = lanes::sum(n, [&](int i) {
      h_bar[i] += y_bar[t] * c[t][i];
      b_bar[t][i] += h_bar[i] * dt[t] * x[t];
      return h_bar[i] * b[t][i];
    });
    const T by_decay = lanes::sum(n, [&](int i) {
      h_bar[i] *= exp(dt[t] * a[i]);
      a_sum[i] += h_bar[i] * before[t][i] * dt[t];
      return h_bar[i] * before[t][i] * a[i];
    });
    x_bar[t] = by_input * dt[t];
    dt_bar[t] = by_input * x[t] + by_decay;
  }
  lanes::for_each(n, [&](int i) { a_bar[i] = a_sum[i]; });
}
