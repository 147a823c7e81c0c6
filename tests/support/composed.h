// A kernel in which one scope calls several operations, whose scratch is all live at once.
//
// An item has one lane, part of a wave, or a block. For each a and b the kernel finds x and y
// with a a x = b and L y = b, and the values of a a and of R, where a = L L^T = Q R.
#pragma once

#include "shoal/launch/cooperative.h"
#include "shoal/linalg/solver/block.h"
#include "shoal/linalg/solver/group.h"
#include "shoal/linalg/solver/thread.h"
#include "shoal/operations/cholesky.h"
#include "shoal/operations/lu.h"
#include "shoal/operations/matmul.h"
#include "shoal/operations/qr.h"
#include "shoal/operations/spectral.h"

namespace shoal::testing {

template <int N, int kLanes>
class Composed {
  using Team = launch::TeamOf<kLanes>;
  static constexpr int kThreads = kLanes > wave::kWidth ? kLanes : wave::kWidth;
  static constexpr int kItems = kThreads / kLanes;
  static constexpr Spec kSquare{N, N, N};
  static constexpr Spec kSystem{N, N, 2};

  struct Arrays {
    alignas(16) double square[N][N], l[N][N], q[N][N], r[N][N];
  };

  template <class Owner, Int64 kCount>
  struct Entries {
    alignas(16) double entries[kCount];
  };

  // `kTag` gives each use of a type its own memory.
  template <class Storage, int kTag = 0>
  static SHOAL_INLINE Storage& shared() {
    struct Tagged {
      Storage storage;
    };
    return block::shared_memory<Tagged>().storage;
  }

  template <class Storage, int kTag = 0>
  static SHOAL_INLINE Storage& own() {
    return shared<Storage[kItems], kTag>()[block::thread() / kLanes];
  }

  template <int kTag, bool kHasPivots>
  static SHOAL_INLINE auto solver() {
    if constexpr (kLanes == 1) {
      using Solver = thread::Solver<double, Fixed<N>, 2>;
      return Solver({}, {}, own<typename Solver::Scratch, kTag>());
    } else if constexpr (kItems > 1) {
      using Solver = group::Solver<double, kSystem, kLanes, 2>;
      return Solver(shared<typename Solver::Scratch, kTag>());
    } else {
      using Solver = block::Solver<double, kSystem, block::Config{kLanes}, kHasPivots>;
      using Copy = Entries<Solver, Solver::kCopyEntries>;
      return Solver(shared<typename Solver::Scratch, kTag>(), shared<Copy, kTag>().entries);
    }
  }

  template <class Operation>
  static SHOAL_INLINE void by_team(auto... views) {
    constexpr team::Footprint kSize = Operation::footprint(kSquare, false);
    auto* scratch = own<Entries<Operation, kSize.matrices + kSize.vectors>>().entries;
    Operation::run(team::Context<Team, double>{{N, N, N}, scratch, scratch + kSize.matrices},
                   views...);
  }

 public:
  // The batch fills its blocks.
  static SHOAL_INLINE void run(const double* all_a, const double* all_b, double* all_x,
                               double* all_y, double* all_w, double* all_s) {
    using namespace operations;
    const Int64 item = block::index() * kItems + block::thread() / kLanes;
    const auto view = [item]<class T>(T* array, int rows, int columns) {
      return View<T, Team>{{array + item * rows * columns, rows, columns}};
    };
    const auto a = view(all_a, N, N);
    const auto b = view(all_b, N, 2);
    auto& arrays = own<Arrays>();
    const auto square = view_of<Team>(arrays.square);
    const auto l = view_of<Team>(arrays.l);
    const View<int, Team> no_status{};

    // The factors of one solver must outlast all the other operations.
    const auto first = solver<1, true>();
    const auto second = solver<2, false>();
    by_team<Matmul>(a, a, square);
    const auto lu = first.getrf(square);
    Cholesky::run(second, a, l, no_status);
    Team::sync();
    SolveTriangular::run(second, l, b, view(all_y, N, 2));
    by_team<Eigvalsh>(square, view(all_w, 1, N));
    by_team<Qr>(a, view_of<Team>(arrays.q), view_of<Team>(arrays.r));
    by_team<Svdvals>(view_of<Team>(arrays.r), view(all_s, 1, N));
    first.getrs(lu, b, view(all_x, N, 2));
  }
};

}  // namespace shoal::testing
