// Each operation on the matrices of one PackArrays.
#pragma once

#include "linalg/cpu/arrays.h"
#include "shoal/linalg/cholesky/thread.h"
#include "shoal/linalg/inverse/thread.h"
#include "shoal/linalg/lu/thread.h"

namespace shoal::cpu::SHOAL_ISA {

template <class Arrays>
void lu_factor(Arrays& arrays) {
  arrays.store_status(2, thread::lu_factor(arrays.load_matrix(), arrays.pivots()));
  arrays.store_matrix();
  arrays.store_pivots();
}

template <template <class> class Row, class Arrays>
void gauss_jordan(Arrays& arrays) {
  Row<typename Arrays::V> rows[Arrays::kMostRows];
  arrays.store_status(1, thread::gauss_jordan(arrays.load_matrix(), rows, arrays.pivots()));
  arrays.store_matrix();
}

// Also `slogdet`, if the call has a result for the logarithm.
template <class Arrays>
void det(Arrays& arrays) {
  using T = typename Arrays::Stored;
  const launch::Arguments& args = arrays.arguments();
  const auto determinant = thread::determinant(arrays.load_matrix());
  if (args.results[1] == nullptr) {
    arrays.template store_scalar<T>(args.results[0], determinant.value());
  } else {
    const auto result = sign_and_log(determinant);
    arrays.template store_scalar<T>(args.results[0], result.sign);
    arrays.template store_scalar<RealOf<T>>(args.results[1], result.log);
  }
}

template <class Arrays>
void cholesky(Arrays& arrays, Options options) {
  const auto a = arrays.load_matrix(options.uplo);
  const auto status = thread::cholesky(a, options.uplo);
  thread::arrange_factor(a, options.triangle, status);
  arrays.store_status(1, status);
  arrays.store_matrix();
}

enum class Factors : unsigned char { kGiven, kGivenWithPivots, kByLu, kByCholesky };

// All the solves share this, and so one copy of the substitutions.
struct Solve {
  Factors factors;
  Uplo uplo;  // the part of the matrix that is read
  Substitution how;
  Range columns;

  template <class Arrays>
  void operator()(Arrays& arrays) const {
    const auto a = arrays.load_matrix(uplo);
    if (factors == Factors::kGivenWithPivots) {
      arrays.load_pivots();
      thread::accept_pivots<Arrays::kMostRows>(a, arrays.pivots());
    } else if (factors != Factors::kGiven) {
      const auto status = factors == Factors::kByLu ? thread::lu_factor(a, arrays.pivots())
                                                    : thread::cholesky(a, uplo);
      if (columns.begin == 0) arrays.store_status(1, status);
    }
    arrays.solve(how, columns);
  }
};

}  // namespace shoal::cpu::SHOAL_ISA
