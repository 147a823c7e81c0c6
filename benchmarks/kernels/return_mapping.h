// Von Mises plasticity at finite strain. From a trial left Cauchy-Green tensor b, it returns the
// principal logarithmic strains to the yield surface, and gives the Kirchhoff stress.
#include "shoal/solvers.h"

template <class T>
void return_mapping(const T (&b)[3][3], T (&stress)[3][3], float shear, float bulk, float limit) {
  T strain[3];
  T axes[3][3];
  shoal::eigh(b, strain, axes);
  for (T& each : strain) each = log(each) / 2;
  const T mean = (strain[0] + strain[1] + strain[2]) / 3;
  T square = 0;
  for (T& each : strain) square += (each - mean) * (each - mean);
  const T stiffness = min(T(2 * shear), limit / sqrt(square));
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) {
      T sum = 0;
      for (int k = 0; k < 3; ++k)
        sum += axes[i][k] * axes[j][k] * (3 * bulk * mean + stiffness * (strain[k] - mean));
      stress[i][j] = sum;
    }
  }
}
