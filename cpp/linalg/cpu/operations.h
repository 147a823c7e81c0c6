// Each operation on the matrices of one PackArrays.
#pragma once

#include "linalg/cpu/arrays.h"
#include "shoal/linalg/cholesky/thread.h"
#include "shoal/linalg/inverse/thread.h"
#include "shoal/linalg/lu/thread.h"

namespace shoal::cpu::SHOAL_ISA {

template <class Arrays>
void lu_factor(Arrays& arrays) {
  arrays.store_status(thread::lu_factor(arrays.load_matrix(), arrays.pivots()));
  arrays.store_matrix();
  arrays.store_pivots();
}

template <template <class> class Row, class Arrays>
void gauss_jordan(Arrays& arrays) {
  Row<typename Arrays::V> rows[Arrays::kMostRows];
  arrays.store_status(thread::gauss_jordan(arrays.load_matrix(), rows, arrays.pivots()));
  arrays.store_matrix();
}

// Also `slogdet`, if the call has a result for the logarithm.
template <class Arrays>
void det(Arrays& arrays) {
  using T = typename Arrays::Stored;
  const launch::Arguments& args = arrays.arguments();
  const auto determinant = thread::determinant(arrays.load_matrix());
  if (args.result_real == nullptr) {
    arrays.template store_scalar<T>(args.result, determinant.value());
  } else {
    const auto result = sign_and_log(determinant);
    arrays.template store_scalar<T>(args.result, result.sign);
    arrays.template store_scalar<RealOf<T>>(args.result_real, result.log);
  }
}

template <class Arrays>
void cholesky(Arrays& arrays, Options options) {
  const auto a = arrays.load_matrix(options.uplo);
  const auto status = thread::cholesky(a, options.uplo);
  thread::arrange_factor(a, options.triangle, status);
  arrays.store_status(status);
  arrays.store_matrix();
}

// All the solves share this, and so one copy of the substitutions.
class Solve {
  using Operation = linalg::Operation;

 public:
  Solve(const linalg::Problem& problem, Range columns)
      : operation_(problem.operation), columns_(columns) {
    const Options options = problem.options;
    how_.has_pivots = operation_ == Operation::kLuSolve || operation_ == Operation::kSolve;
    how_.layout = options.layout;
    if (how_.has_pivots) {
      uplo_ = Uplo::kMeanOfBoth;
      how_.trsms = lu_trsms(options.transpose);
    } else if (operation_ == Operation::kSolvePos) {
      uplo_ = options.uplo;
      how_.trsms = cholesky_trsms(Triangle::kLower);
    } else {
      uplo_ = options.triangle == Triangle::kLower ? Uplo::kLower : Uplo::kUpper;
      how_.trsms = operation_ == Operation::kChoSolve ? cholesky_trsms(options.triangle)
                                                      : triangular_trsms(options);
    }
  }

  template <class Arrays>
  void operator()(Arrays& arrays) const {
    const auto a = arrays.load_matrix(uplo_);
    if (operation_ == Operation::kLuSolve) {
      arrays.load_pivots();
      thread::accept_pivots<Arrays::kMostRows>(a, arrays.pivots());
    } else if (operation_ == Operation::kSolve || operation_ == Operation::kSolvePos) {
      const auto status = operation_ == Operation::kSolve ? thread::lu_factor(a, arrays.pivots())
                                                          : thread::cholesky(a, uplo_);
      if (columns_.begin == 0) arrays.store_status(status);
    }
    arrays.solve(how_, columns_);
  }

 private:
  Operation operation_;
  Range columns_;
  Uplo uplo_;  // of the matrix, that is read
  Substitution how_{};
};

}  // namespace shoal::cpu::SHOAL_ISA
