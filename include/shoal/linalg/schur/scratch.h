// The working memory of a Schur decomposition a = z t z^H.
#pragma once

#include "shoal/scope/team/entries.h"

namespace shoal::team {

template <class V>
struct SchurScratch {
  using R = RealOf<V>;
  using Index = IndexOf<V>;

  int n;
  bool has_vectors;  // If not, there is no z, and only the diagonal blocks of t are kept up.
  V* matrices;
  V* vectors;

  SHOAL_INLINE constexpr Footprint footprint() const { return {n * stride(), 5 * n + 2}; }

  // z lies above t, so that one loop transforms the columns of both.
  SHOAL_INLINE Matrix<V> z() const { return {matrices, 1, stride()}; }
  SHOAL_INLINE Matrix<V> t() const { return z().from(rows_of_z(), 0); }
  SHOAL_INLINE constexpr int rows_of_z() const { return has_vectors ? n : 0; }

  // See shoal/linalg/outcome.h.
  SHOAL_INLINE R& scale() const { return vector<R>(5)[0]; }
  SHOAL_INLINE R& unit() const { return vector<R>(5)[1]; }

  // While the matrix is balanced and reduced.
  SHOAL_INLINE V* taus() const { return vector<V>(0); }
  SHOAL_INLINE R* subdiagonal() const { return vector<R>(1); }
  SHOAL_INLINE Index* pivots(int end) const { return vector<Index>(2 + end); }
  SHOAL_INLINE Index* exponents() const { return vector<Index>(4); }

  // Afterwards. Only a real matrix's eigenvalues need a separate `imaginary` part.
  SHOAL_INLINE V* diagonal() const { return vector<V>(0); }
  SHOAL_INLINE R* imaginary() const { return vector<R>(1); }
  SHOAL_INLINE V* spare(int which) const { return vector<V>(2 + which); }
  SHOAL_INLINE Index* leading_rows() const { return vector<Index>(4); }

  SHOAL_INLINE Complex<R> eigenvalue(int j) const {
    const V value = diagonal()[j];
    return {real_part(value), kIsComplex<V> ? imaginary_part(value) : imaginary()[j]};
  }

  // As Matrix::shifted.
  SHOAL_INLINE SchurScratch shifted(int distance) const {
    return {n, has_vectors, matrices + distance, vectors + distance};
  }

 private:
  // Lanes take rows at some times and columns at others. An odd stride keeps both apart in the
  // banks of shared memory, and in the sets of a CPU's cache.
  SHOAL_INLINE constexpr int stride() const { return (rows_of_z() + n) | 1; }

  template <class T>
  SHOAL_INLINE T* vector(int index) const {
    return reinterpret_cast<T*>(vectors + index * n);
  }
};

}  // namespace shoal::team
