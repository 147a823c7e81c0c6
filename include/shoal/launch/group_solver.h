// The second half of a solve by a group of lanes: from factors in a tile to stored solutions.
//
// The solutions are the first result. `order` is the Positions of an LU factorization's rows, or
// InOrder.
#pragma once

#include "shoal/blas/trsm/group.h"
#include "shoal/blas/trsm/group_by_column.h"
#include "shoal/launch/assignment.h"
#include "shoal/linalg/lu/group_permutation.h"

namespace shoal::launch {

struct InOrder {
  static SHOAL_INLINE int source(int position) { return position; }
};

// Whether the rows of b are permuted, or those of the solution.
template <class Spec, class Order>
constexpr bool kPermutesFirst = !is_transposed(Spec::kOptions.transpose);
template <class Spec, class Order>
constexpr bool kPermutesLast = is_transposed(Spec::kOptions.transpose);
template <class Spec>
constexpr bool kPermutesFirst<Spec, InOrder> = false;
template <class Spec>
constexpr bool kPermutesLast<Spec, InOrder> = false;

// One right-hand side, dealt out to the lanes like the matrix's rows.
template <class Spec>
class VectorSolver {
  using T = typename Spec::T;
  using Work = Assignment<Spec>;
  static constexpr int N = Spec::N;
  using Slot = group::Slots<N, Spec::kLanes>;

  static SHOAL_INLINE auto& b_tile() {
    return Work::template shared<Use::kRightHandSides, group::Tile<T, 1, N, Spec::kLanes>>();
  }

 public:
  // Begins to read b, which then arrives together with the matrix.
  static SHOAL_INLINE void prefetch(const void* b, const Work& work) { work.fetch(b_tile(), b); }

  template <Trsms kTrsms, class Order>
  static SHOAL_INLINE void solve(const Arguments& args, const void* /*b*/, const Work& work,
                                 const Order& order) {
    T* vector = b_tile().row(0);
    T x[Slot::kCount];
    const auto in_order = [](int s) { return Slot::row(s); };
    const auto read = [&](auto place) {
      SHOAL_UNROLL
      for (int s = 0; s < Slot::kCount; ++s) x[s] = Slot::exists(s) ? vector[place(s)] : T(0);
    };
    const auto write = [&](auto place) {
      wave::sync();
      SHOAL_UNROLL
      for (int s = 0; s < Slot::kCount; ++s) {
        if (Slot::exists(s)) vector[place(s)] = x[s];
      }
      wave::sync();
    };

    read(in_order);
    if constexpr (kPermutesFirst<Spec, Order>) {
      write([&](int s) { return order[s]; });
      read(in_order);
    } else {
      wave::sync();  // for the factors
    }
    group::substitute<kTrsms.trsm[0]>(Work::matrix_tile(), x);
    if constexpr (kTrsms.count == 2) group::substitute<kTrsms.trsm[1]>(Work::matrix_tile(), x);
    if constexpr (kPermutesLast<Spec, Order>) {
      write(in_order);
      read([&](int s) { return order[s]; });
    }
    write(in_order);
    work.flush(b_tile(), args.results[0]);
  }
};

// Any number of right-hand sides. Each lane takes whole ones, so a group reads and writes rows
// of b in place, and all of its lanes read the same entry of the factors at once.
template <class Spec>
class ColumnSolver {
  using T = typename Spec::T;
  using Work = Assignment<Spec>;
  static constexpr int N = Spec::N;
  static constexpr int kLanes = Spec::kLanes;
  static constexpr bool kByRows = Spec::kOptions.layout == Layout::kRows;
  using Permutation = group::Permutation<N, kLanes>;

 public:
  static SHOAL_INLINE void prefetch(const void* /*b*/, const Work& /*work*/) {}

  template <Trsms kTrsms, class Order>
  static SHOAL_INLINE void solve(const Arguments& args, const void* b, const Work& work,
                                 const Order& order) {
    static_assert(!kByRows || !(kPermutesFirst<Spec, Order> || kPermutesLast<Spec, Order>));
    auto&& rows = publish(order);
    SHOAL_NO_UNROLL
    for (Int64 start = work.slice() * kLanes; start < args.columns; start += args.slices * kLanes) {
      const Int64 column = start + group::Group<kLanes>::lane();
      if (work.has_matrix() && column < args.columns) {
        T x[N];
        const Int64 first = work.matrix() * N * args.columns + column * (kByRows ? N : 1);
        load(static_cast<const T*>(b) + first, args.columns, x,
             [&](int i) { return kPermutesFirst<Spec, Order> ? rows.source(i) : i; });
        group::substitute_column<kTrsms.trsm[0], Spec::kPanel>(Work::matrix_tile(), x);
        if constexpr (kTrsms.count == 2) {
          group::substitute_column<kTrsms.trsm[1], Spec::kPanel>(Work::matrix_tile(), x);
        }
        store(static_cast<T*>(args.results[0]) + first, args.columns, x,
              [&](int i) { return kPermutesLast<Spec, Order> ? rows.source(i) : i; });
      }
      // Without a barrier the compiler would keep all the factors in registers across the loop.
      wave::sync();
    }
  }

 private:
  // Both also wait for the factors.
  static SHOAL_INLINE Permutation& publish(const group::Positions<N, kLanes>& positions) {
    auto& permutation = Work::template shared<Use::kPermutation, Permutation>();
    permutation.record(positions);
    return permutation;
  }
  static SHOAL_INLINE InOrder publish(InOrder order) {
    wave::sync();
    return order;
  }

  // x[i] is entry `row(i)` of one right-hand side or solution.
  template <class Row>
  static SHOAL_INLINE void load(const T* first, Int64 columns, T (&x)[N], Row row) {
    if constexpr (kByRows) {
      load_vector<N>(first, x);
    } else {
      SHOAL_UNROLL
      for (int i = 0; i < N; ++i) x[i] = first[row(i) * columns];
    }
  }

  template <class Row>
  static SHOAL_INLINE void store(T* first, Int64 columns, const T (&x)[N], Row row) {
    if constexpr (kByRows) {
      store_vector<N>(first, x);
    } else {
      SHOAL_UNROLL
      for (int i = 0; i < N; ++i) first[row(i) * columns] = x[i];
    }
  }
};

template <class Spec, bool kIsVector = Spec::kColumns == 1>
struct GroupSolver : ColumnSolver<Spec> {};

template <class Spec>
struct GroupSolver<Spec, true> : VectorSolver<Spec> {};

}  // namespace shoal::launch
