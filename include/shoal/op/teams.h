// Runs an operation that is written for teams on one thread's C arrays, for shoal/solvers.h.
#pragma once

#include "shoal/linalg/orthogonal/pivoting.h"
#include "shoal/op/arrays.h"
#include "shoal/scope/team/entries.h"

namespace shoal::op {

// A vector is one column.
struct Shape {
  int rows = 0;
  int columns = 0;

  constexpr bool operator==(const Shape&) const = default;
  SHOAL_INLINE constexpr bool is_square() const { return rows == columns; }
  SHOAL_INLINE constexpr int rank() const { return rows < columns ? rows : columns; }
  // Of a factorization's parts.
  SHOAL_INLINE constexpr Shape left() const { return {rows, rank()}; }
  SHOAL_INLINE constexpr Shape diagonal() const { return {rank(), 1}; }
  SHOAL_INLINE constexpr Shape right() const { return {rank(), columns}; }
};

template <class T>
constexpr Shape kShape{1, 1};
template <class T, int N>
constexpr Shape kShape<T[N]>{N, kShape<T>.rows};

template <class A>
concept Matrix = Layers<A>::kCount == 2;
template <class A>
concept Array = Layers<A>::kCount == 1 || Matrix<A>;

// The two moves of shoal/scope/view.h that these operations make. To them a vector is one row.
template <class T>
struct ArrayView {
  T* data;
  int rows;
  int columns;

  SHOAL_INLINE void load(auto to) const {
    for (int k = 0; k < rows * columns; ++k) to(k / columns, k % columns) = data[k];
  }
  SHOAL_INLINE void store(auto scratch, auto entry) const {
    for (int k = 0; k < rows * columns; ++k) data[k] = entry(scratch, k / columns, k % columns);
  }
};

template <class T, int N>
SHOAL_INLINE ArrayView<T> array_view(T (&vector)[N]) {
  return {&vector[0], 1, N};
}

template <class T, int kRows, int kColumns>
SHOAL_INLINE ArrayView<T> array_view(T (&matrix)[kRows][kColumns]) {
  return {reinterpret_cast<T*>(&matrix), kRows, kColumns};
}

template <class Operation, class T, int kRows, int kColumns>
SHOAL_INLINE void run_alone(const T (&a)[kRows][kColumns], auto&... results) {
  static_assert(kRows < team::kRowLimit && kColumns < team::kRowLimit,
                "Shoal's eigh, qr and svd take at most 1,023 rows and columns");
  constexpr Spec kSpec{kRows, kColumns, 0, {.uplo = Uplo::kMeanOfBoth}};
  constexpr team::Footprint kSize = Operation::footprint(kSpec, team::kIsComplex<T>);
  T scratch[kSize.matrices + kSize.vectors];
  Operation::run(
      team::Context<team::ThreadTeam<kSpec>, T>{kSpec, &scratch[0], &scratch[kSize.matrices]},
      op::array_view(a), op::array_view(results)...);
}

}  // namespace shoal::op
