// The second half of a solve by a group of lanes: from factors in a tile to stored solutions.
#pragma once

#include "shoal/group/column_triangular.h"
#include "shoal/group/permutation.h"
#include "shoal/group/triangular.h"
#include "shoal/kernels/assignment.h"

namespace shoal::kernels {

// One right-hand side, dealt out to the lanes like the matrix's rows.
template <class Spec>
class VectorSolver {
  using T = typename Spec::T;
  static constexpr int N = Spec::N;
  using Slot = group::Slots<N, Spec::kLanes>;

  static SHOAL_INLINE auto& b_tile() {
    return Assignment<Spec>::template shared<Use::kRightHandSides,
                                             group::Tile<T, 1, N, Spec::kLanes>>();
  }

 public:
  // Begins to read b, which then arrives together with the matrix.
  static SHOAL_INLINE void prefetch(const Arguments& args, const Assignment<Spec>& work) {
    work.fetch(b_tile(), args.b);
  }

  static SHOAL_INLINE void solve(const Arguments& args, const Assignment<Spec>& work,
                                 group::Tile<T, N, N, Spec::kLanes>& lu,
                                 const group::Positions<N, Spec::kLanes>& positions) {
    T* vector = b_tile().row(0);
    T x[Slot::kCount];
    const auto in_order = [](int s) { return Slot::row(s); };
    const auto permuted = [&](int s) { return positions[s]; };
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
    if constexpr (Spec::kTranspose == Transpose::kNone) {
      write(permuted);
      read(in_order);
      group::apply_inverse_factors<Spec::kTranspose>(lu, x);
    } else {
      wave::sync();
      group::apply_inverse_factors<Spec::kTranspose>(lu, x);
      write(in_order);
      read(permuted);
    }
    write(in_order);
    work.flush(b_tile(), args.result);
  }
};

// Any number of right-hand sides. Each lane takes whole columns, so a group reads and writes rows
// of b in place, and all of its lanes read the same entry of the factors at once.
template <class Spec>
class ColumnSolver {
  using T = typename Spec::T;
  static constexpr int N = Spec::N;
  static constexpr int kLanes = Spec::kLanes;

 public:
  static SHOAL_INLINE void prefetch(const Arguments& /*args*/, const Assignment<Spec>& /*work*/) {}

  static SHOAL_INLINE void solve(const Arguments& args, const Assignment<Spec>& work,
                                 group::Tile<T, N, N, kLanes>& lu,
                                 const group::Positions<N, kLanes>& positions) {
    constexpr bool kPermuteFirst = Spec::kTranspose == Transpose::kNone;
    auto& permutation =
        Assignment<Spec>::template shared<Use::kPermutation, group::Permutation<N, kLanes>>();
    permutation.record(positions);

    SHOAL_NO_UNROLL
    for (Int64 start = work.slice() * kLanes; start < args.columns; start += args.slices * kLanes) {
      const Int64 column = start + group::Group<kLanes>::lane();
      if (work.has_matrix() && column < args.columns) {
        const Int64 top = work.matrix() * N * args.columns + column;
        const T* b = static_cast<const T*>(args.b) + top;
        T* result = static_cast<T*>(args.result) + top;
        T x[N];
        SHOAL_UNROLL
        for (int i = 0; i < N; ++i) {
          x[i] = b[(kPermuteFirst ? permutation.source(i) : i) * args.columns];
        }
        group::apply_inverse_factors_to_column<Spec::kTranspose, Spec::kPanel>(lu, x);
        SHOAL_UNROLL
        for (int i = 0; i < N; ++i) {
          result[(kPermuteFirst ? i : permutation.source(i)) * args.columns] = x[i];
        }
      }
      // Without a barrier the compiler would keep all the factors in registers across the loop.
      wave::sync();
    }
  }
};

template <class Spec, bool kIsVector = Spec::kColumns == 1>
struct GroupSolver : ColumnSolver<Spec> {};

template <class Spec>
struct GroupSolver<Spec, true> : VectorSolver<Spec> {};

}  // namespace shoal::kernels
