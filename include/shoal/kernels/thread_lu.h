// The LU family with one matrix in each thread's registers.
#pragma once

#include "shoal/kernels/assignment.h"
#include "shoal/thread/gauss_jordan.h"
#include "shoal/thread/lu.h"
#include "shoal/thread/lu_solve.h"

namespace shoal::kernels {

template <class Spec>
class ThreadLu {
  using T = typename Spec::T;
  static constexpr int N = Spec::N;
  static constexpr int kColumns = Spec::kColumns;
  static_assert(Spec::kLanes == 1 && kColumns > 0);

  // To its tile, a thread's whole array is one row.
  template <class Value, int kLength>
  using Tile = group::Tile<Value, 1, kLength, 1>;

  struct Shared {
    Tile<T, N * N> a;
    Tile<T, N * kColumns> b;
    Tile<int, N> pivots;
  };

 public:
  SHOAL_INLINE ThreadLu(const Arguments& args, const Assignment<Spec>& work)
      : args_(args), work_(work), shared_(wave::shared_memory<Shared, Spec::kWavesPerBlock>()) {}

  SHOAL_INLINE void lu_factor() {
    load_matrix();
    work_.store_scalar(args_.status, thread::lu_factor(matrix(), pivots_));
    store(a_, shared_.a, args_.result);
    store(pivots_, shared_.pivots, args_.result_pivots);
  }

  SHOAL_INLINE void lu_solve() {
    work_.fetch(shared_.b, args_.b);
    work_.fetch(shared_.pivots, args_.pivots);
    load_matrix();
    shared_.pivots.read_row(0, pivots_);
    thread::poison_invalid_pivots(matrix(), pivots_);
    solve_with_factors();
  }

  SHOAL_INLINE void solve() {
    work_.fetch(shared_.b, args_.b);
    load_matrix();
    work_.store_scalar(args_.status, thread::lu_factor(matrix(), pivots_));
    solve_with_factors();
  }

  SHOAL_INLINE void inv() { gauss_jordan<InverseRow<T>>(); }
  SHOAL_INLINE void adjugate() { gauss_jordan<AdjugateRow<T>>(); }

  SHOAL_INLINE void det() {
    load_matrix();
    work_.store_scalar(args_.result, thread::determinant(matrix()).value());
  }

  SHOAL_INLINE void slogdet() {
    load_matrix();
    const auto result = sign_and_log(thread::determinant(matrix()));
    work_.store_scalar(args_.result, result.sign);
    work_.store_scalar(args_.result_log, result.log);
  }

 private:
  SHOAL_INLINE auto matrix() { return thread::view(a_, Fixed<N>(), Fixed<N>()); }

  // Also completes the fetches begun before it.
  SHOAL_INLINE void load_matrix() {
    work_.fetch(shared_.a, args_.a);
    wave::finish_copies();
    shared_.a.read_row(0, a_);
  }

  template <class Value, int kLength>
  SHOAL_INLINE void store(const Value (&values)[kLength], Tile<Value, kLength>& tile, void* array) {
    tile.write_row(0, values);
    work_.flush(tile, array);
  }

  SHOAL_INLINE void solve_with_factors() {
    T b[N * kColumns];
    shared_.b.read_row(0, b);
    thread::lu_solve(matrix(), pivots_, thread::view(b, Fixed<N>(), Fixed<kColumns>()),
                     Spec::kTranspose);
    store(b, shared_.b, args_.result);
  }

  template <class Row>
  SHOAL_INLINE void gauss_jordan() {
    load_matrix();
    Row rows[N];
    work_.store_scalar(args_.status, thread::gauss_jordan(matrix(), rows, pivots_));
    store(a_, shared_.a, args_.result);
  }

  const Arguments& args_;
  const Assignment<Spec>& work_;
  Shared& shared_;
  T a_[N * N];
  int pivots_[N];
};

}  // namespace shoal::kernels
