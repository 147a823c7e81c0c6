// An atom's share of a Lennard-Jones energy, from a list of its neighbours.
template <class T>
T inverse_square(const T (&own)[3], const T (&other)[3]) {
  T sum = 0;
  for (int axis = 0; axis < 3; ++axis) sum += (own[axis] - other[axis]) * (own[axis] - other[axis]);
  return 1 / sum;
}

template <class T, int atoms, int k>
void energy(const T (&own)[3], const T (&all)[atoms][3], const int (&neighbours)[k], T& share) {
  T sum = 0;
  for (int j = 0; j < k; ++j) {
    const T s = inverse_square(own, all[neighbours[j]]);
    sum += 2 * s * s * s * (s * s * s - 1);
  }
  share = sum;
}

template <class T, int atoms, int k>
void energy_backward(const T (&own)[3], const T (&all)[atoms][3], const int (&neighbours)[k],
                     T share_bar, T (&own_bar)[3], shoal::Sum<T[atoms][3]> all_bar) {
  T sum[3] = {};
  for (int j = 0; j < k; ++j) {
    const T(&other)[3] = all[neighbours[j]];
    const T s = inverse_square(own, other);
    const T slope = share_bar * 12 * s * s * s * s * (1 - 2 * s * s * s);
    for (int axis = 0; axis < 3; ++axis) {
      const T term = slope * (own[axis] - other[axis]);
      sum[axis] += term;
      all_bar[neighbours[j]][axis] -= term;
    }
  }
  for (int axis = 0; axis < 3; ++axis) own_bar[axis] = sum[axis];
}
