// The two ways that a matrix is seen when the lanes of a vector hold neighbours in one of its rows.
#pragma once

#include "shoal/core/simd.h"

namespace shoal::cpu::SHOAL_ISA::blocked {

template <class T>
using Vector = Packed<T, kFullWidth<T>>;

template <class T>
using Entry = Packed<T, 1>;

template <class T>
constexpr bool kIsComplex = !std::is_floating_point_v<T>;

template <class T>
constexpr int round_up_to_vectors(int count) {
  return (count + kFullWidth<T> - 1) / kFullWidth<T> * kFullWidth<T>;
}

template <class S>
Vector<S> spread(Pack<S, 1> x) {
  return Vector<S>(x[0]);
}

template <class S>
Vector<Complex<S>> spread(Complex<Pack<S, 1>> z) {
  return {spread(z.re), spread(z.im)};
}

template <class S, int W>
Entry<S> entry_in(Pack<S, W> x, int lane) {
  return Entry<S>(x[lane]);
}

template <class S, int W>
Entry<Complex<S>> entry_in(Complex<Pack<S, W>> z, int lane) {
  return {entry_in(z.re, lane), entry_in(z.im, lane)};
}

// Of complex numbers whose parts are interleaved.
template <class S, int W>
Pack<S, W> times_i(Pack<S, W> x) {
  return shuffle<[](int lane) { return lane % 2 == 0 ? W + lane + 1 : lane - 1; }>(x, -x);
}

// first, first + 1, ... These are real numbers, so that comparing them gives masks for entries.
template <class T>
RealOf<Vector<T>> count_from(int first) {
  using Real = RealOf<Vector<T>>;
  return Real(first) + Real::generate([](int lane) { return lane; });
}

// A matrix of any layout, read one entry at a time. Distances count real numbers.
template <class T>
struct Entries {
  using S = ScalarOf<T>;

  const S* data;
  Int64 row;
  Int64 column;
  Int64 imaginary;

  static Entries of_array(const T* array, int columns) {
    constexpr Int64 kParts = kIsComplex<T> ? 2 : 1;
    return {reinterpret_cast<const S*>(array), kParts * columns, kParts, 1};
  }

  Entry<T> operator()(int i, int j) const {
    const S* entry = from(i, j).data;
    if constexpr (kIsComplex<T>) {
      return {Entry<S>(entry[0]), Entry<S>(entry[imaginary])};
    } else {
      return Entry<S>(entry[0]);
    }
  }

  Entries from(int i, int j) const { return {data + i * row + j * column, row, column, imaginary}; }
  Entries transposed() const { return {data, column, row, imaginary}; }
  // The rows and the columns of an n x n matrix, last first.
  Entries reversed(int n) const { return {from(n - 1, n - 1).data, -row, -column, imaginary}; }
};

// Working memory. A row's real parts are contiguous, and so are its imaginary parts. Both extents
// are padded to whole vectors, and nothing passes from the padding into the matrix.
template <class T>
struct Rows {
  using S = ScalarOf<T>;

  S* data;
  Int64 row;
  Int64 imaginary;

  // Rows an even number of vectors apart would compete for a few of the cache's sets.
  static Rows at(S* data, int columns) {
    const int part = round_up_to_vectors<T>(columns);
    return {data, (kIsComplex<T> ? 2 * part : part) | kFullWidth<T>, part};
  }

  // The real numbers that a matrix takes.
  static Int64 length(int rows, int columns) {
    return round_up_to_vectors<T>(rows) * at(nullptr, columns).row;
  }

  // Entries j and up of row i.
  Vector<T> load(int i, int j) const {
    const S* first = from(i, j).data;
    if constexpr (kIsComplex<T>) {
      return {Vector<S>::load(first), Vector<S>::load(first + imaginary)};
    } else {
      return Vector<S>::load(first);
    }
  }

  // `value` is a Vector or an Entry.
  template <class Value>
  void store(int i, int j, Value value) const {
    S* first = from(i, j).data;
    real_part(value).store(first);
    if constexpr (kIsComplex<T>) value.im.store(first + imaginary);
  }

  Entry<T> operator()(int i, int j) const { return entries()(i, j); }
  Entries<T> entries() const { return {data, row, 1, imaginary}; }
  Rows from(int i, int j) const { return {data + i * row + j, row, imaginary}; }
  // The first `rows` rows, last first.
  Rows reversed(int rows) const { return {from(rows - 1, 0).data, -row, imaginary}; }
};

// Replaces each vector x by `function(x)`.
template <class T, class Function>
void transform(Rows<T> a, int rows, int columns, Function function) {
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; j += kFullWidth<T>) a.store(i, j, function(a.load(i, j)));
  }
}

template <class T>
void fill(Rows<T> a, int rows, int columns, Vector<T> value) {
  for (int j = 0; j < columns; j += kFullWidth<T>) {
    for (int i = 0; i < rows; ++i) a.store(i, j, value);
  }
}

template <class T>
void exchange_rows(Rows<T> a, int i, int other, int columns) {
  for (int j = 0; j < columns; j += kFullWidth<T>) {
    const Vector<T> displaced = a.load(i, j);
    a.store(i, j, a.load(other, j));
    a.store(other, j, displaced);
  }
}

}  // namespace shoal::cpu::SHOAL_ISA::blocked
