// Each operation on one matrix at a time, with vectors along its rows.
#include "linalg/cpu/blocked/cholesky.h"
#include "linalg/cpu/blocked/column.h"
#include "linalg/cpu/blocked/lu.h"
#include "linalg/cpu/blocked/workspace.h"
#include "linalg/cpu/kernels.h"
#include "shoal/linalg/lu/thread_pivoting.h"

namespace shoal::cpu::SHOAL_ISA {
namespace blocked {
namespace {

using enum linalg::Operation;

template <class T>
class Solver {
  // Right-hand sides that are solved together.
  static constexpr int kRhsBlock = kMostTileVectors<T> * kFullWidth<T>;
  static constexpr int kSpareRows = kRhsBlock > kPanelWidth<T> ? kRhsBlock : kPanelWidth<T>;
  static_assert(linalg::kLargestSize <= Panel<T>::kMostRows);

 public:
  Solver(const linalg::Problem& problem, const launch::Arguments& args, Range columns)
      : problem_(problem),
        args_(args),
        columns_(columns),
        m_(problem.rows()),
        n_(problem.n),
        workspace_({{m_, n_}, {n_, kRhsBlock}, {kSpareRows, m_}}),
        a_(workspace_[0]),
        x_(workspace_[1]),
        spare_(workspace_[2]) {}

  bool is_ready() const { return workspace_.is_allocated(); }

  [[gnu::flatten]] void run(Int64 index) {
    index_ = index;
    with_operation<has_blocked_kernel>(problem_.operation,
                                       [this](auto tag) { this->run_one(tag); });
  }

 private:
  struct Factors {
    Entries<T> entries;
    const int* pivots;  // or null
    Trsms trsms;
    bool are_valid = true;
  };

  void run_one(For<kLuFactor> /*tag*/) {
    factor_lu(args_.results[2]);
    store_matrix(a_, m_, n_, item<T>(args_.results[0], m_ * n_), n_);
    for (int k = 0; k < steps(); ++k) item<int>(args_.results[1], steps())[k] = pivots_[k];
  }

  void run_one(For<kInv> /*tag*/) {
    factor_lu(args_.results[1]);
    invert();
  }

  void run_one(For<kDet, kSlogdet> /*tag*/) {
    factor_lu(nullptr);
    store_determinant();
  }

  void run_one(For<kCholesky> /*tag*/) {
    arrange_factor(a_, n_, problem_.options.triangle, factor_cholesky());
    store_matrix(a_, n_, n_, item<T>(args_.results[0], n_ * n_), n_);
  }

  void run_one(For<kSolve> /*tag*/) {
    factor_lu(args_.results[1]);
    solve({a_.entries(), pivots_, lu_trsms(problem_.options.transpose)}, args_.operands[1]);
  }

  void run_one(For<kSolvePos> /*tag*/) {
    factor_cholesky();
    solve({a_.entries().transposed(), nullptr, cholesky_trsms(Triangle::kLower)},
          args_.operands[1]);
  }

  void run_one(For<kLuSolve> /*tag*/) {
    const int* pivots = item<const int>(args_.operands[1], n_);
    bool are_valid = true;
    for (int k = 0; k < n_; ++k) are_valid &= !thread::is_invalid_pivot(pivots[k], n_);
    solve({given(), pivots, lu_trsms(problem_.options.transpose), are_valid}, args_.operands[2]);
  }

  void run_one(For<kChoSolve> /*tag*/) {
    solve({given(), nullptr, cholesky_trsms(problem_.options.triangle)}, args_.operands[1]);
  }

  void run_one(For<kSolveTriangular> /*tag*/) {
    solve({given(), nullptr, triangular_trsms(problem_.options)}, args_.operands[1]);
  }

  // The current matrix's part of an array.
  template <class Value, class Array>
  Value* item(Array* array, Int64 length) const {
    return static_cast<Value*>(array) + index_ * length;
  }

  const T* matrix() const { return item<const T>(args_.operands[0], m_ * n_); }
  Lookahead<T> lookahead() const {
    return {index_ + 1 < args_.batch ? matrix() + m_ * n_ : nullptr, n_};
  }
  int steps() const { return min(m_, n_); }
  bool wants(const void* status) const { return status != nullptr && columns_.begin == 0; }

  // Factors that the caller gave are read where they are.
  Entries<T> given() const { return Entries<T>::of_array(matrix(), n_); }

  void factor_lu(void* status) {
    load_matrix(matrix(), n_, a_, m_, n_);
    lu_factor(a_, m_, n_, pivots_, spare_, lookahead());
    if (wants(status)) *item<int>(status, 1) = lu_status(a_, steps());
  }

  int factor_cholesky() {
    load_matrix(matrix(), n_, a_, n_, n_);
    const int status = cholesky(a_, n_, problem_.options.uplo, lookahead());
    if (wants(args_.results[1])) *item<int>(args_.results[1], 1) = status;
    return status;
  }

  void store_determinant() const {
    const auto product = determinant(a_, pivots_, n_);
    if (args_.results[1] == nullptr) {
      const Entry<T> value = product.value();
      scatter(&value, 1, item<T>(args_.results[0], 1), 0);
    } else {
      const auto [sign, log] = sign_and_log(product);
      scatter(&sign, 1, item<T>(args_.results[0], 1), 0);
      scatter(&log, 1, item<RealOf<T>>(args_.results[1], 1), 0);
    }
  }

  void invert() const {
    for (int first = 0; first < n_; first += kRhsBlock) {
      const int count = min(kRhsBlock, n_ - first);
      fill(x_, n_, count, Vector<T>(0));
      for (int j = 0; j < count; ++j) x_.store(first + j, j, Entry<T>(1));
      solve_with_factors(a_.entries(), pivots_, lu_trsms(Transpose::kNone),
                         RhsBlock<T>{x_, n_, count});
      store_matrix(x_, n_, count, item<T>(args_.results[0], n_ * n_) + first, n_);
    }
  }

  [[gnu::flatten, gnu::noinline]] void solve(const Factors& factors, const void* sides) const {
    const Int64 total = args_.columns;
    const T* b = item<const T>(sides, n_ * total);
    T* result = item<T>(args_.results[0], n_ * total);
    if (total == 1 && n_ >= kFullWidth<T> && factors.are_valid) {
      // A factorization has fetched the next matrix already.
      const auto ahead = factors_matrix(problem_.operation) ? Lookahead<T>{} : lookahead();
      load_matrix(b, n_, spare_, 1, n_);
      solve_with_factors(factors.entries, factors.pivots, factors.trsms,
                         Column<T>{spare_, n_, ahead});
      store_matrix(spare_, 1, n_, result, n_);
      return;
    }
    const bool are_rows = problem_.options.layout == Layout::kRows && total > 1;
    for (Int64 first = columns_.begin; first < columns_.end; first += kRhsBlock) {
      const int count =
          columns_.end - first < kRhsBlock ? static_cast<int>(columns_.end - first) : kRhsBlock;
      const bool fills_vectors = count % kFullWidth<T> == 0;
      if (are_rows && fills_vectors) {
        load_transposed(b + first * n_, count, n_, x_);
      } else if (are_rows) {
        load_matrix(b + first * n_, n_, spare_, count, n_);
        transpose(spare_, count, n_, x_);
      } else {
        load_matrix(b + first, total, x_, n_, count);
      }
      if (factors.are_valid) {
        solve_with_factors(factors.entries, factors.pivots, factors.trsms,
                           RhsBlock<T>{x_, n_, count});
      } else {
        fill(x_, n_, count, not_a_number<Vector<T>>());
      }
      if (are_rows && fills_vectors) {
        store_transposed(x_, count, n_, result + first * n_);
      } else if (are_rows) {
        transpose(x_, n_, count, spare_);
        store_matrix(spare_, count, n_, result + first * n_, n_);
      } else {
        store_matrix(x_, n_, count, result + first, total);
      }
    }
  }

  const linalg::Problem& problem_;
  const launch::Arguments& args_;
  Range columns_;
  int m_;
  int n_;
  Workspace<T, 3> workspace_;
  Rows<T> a_;
  Rows<T> x_;
  Rows<T> spare_;
  Int64 index_ = 0;
  int pivots_[linalg::kLargestSize];
};

}  // namespace
}  // namespace blocked

bool run_blocked(const linalg::Problem& problem, const launch::Arguments& args,
                 Subproblem subproblem) {
  return with_type(problem.type, [&]<class T>() {
    blocked::Solver<T> solver(problem, args, subproblem.columns);
    if (!solver.is_ready()) return false;
    for (Int64 i = subproblem.matrices.begin; i < subproblem.matrices.end; ++i) solver.run(i);
    return true;
  });
}

}  // namespace shoal::cpu::SHOAL_ISA
