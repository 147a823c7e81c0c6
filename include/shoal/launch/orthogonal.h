// QR, the Hermitian eigenproblem and the SVD on any device: load, call an algorithm, store.
//
// `Loader` moves the matrices of the teams that keep step. They are in step after each move.
//
//   scratch()                        the calling team's
//   load(array, window, target)      sets each `target(scratch, i, j)` from the array
//   store(array, window, value)      sets the array from each `value(scratch, i, j)`
#pragma once

#include "shoal/launch/arguments.h"
#include "shoal/linalg/orthogonal/eigh.h"
#include "shoal/linalg/orthogonal/svd.h"

namespace shoal::launch {

// Some adjacent columns of each matrix in an array.
struct Window {
  int rows;
  int columns;
  Int64 row_length = columns;
  Int64 first_column = 0;
};

template <class Loader>
class Orthogonal {
  using Team = typename Loader::Team;
  using T = typename Loader::Stored;
  using V = typename Loader::Value;
  using Scratch = team::Scratch<V>;

 public:
  SHOAL_INLINE Orthogonal(const Arguments& args, const Loader& loader)
      : args_(args), loader_(loader), scratch_(loader.scratch()), job_(scratch_.job) {}

  SHOAL_INLINE void qr() const {
    triangularise();
    store_triangle(args_.results[1]);
    team::multiply_reflections<Team>(scratch_.a(), scratch_.taus(), job_.rank(), scratch_.a(),
                                     job_.m, job_.factor_columns());
    store(args_.results[0], {job_.m, job_.factor_columns()},
          [](Scratch scratch, int i, int j) { return scratch.a()(i, j) * scratch.unit(); });
  }

  SHOAL_INLINE void qr_triangle() const {
    triangularise();
    store_triangle(args_.results[0]);
  }

  SHOAL_INLINE void qr_reflectors() const {
    triangularise();
    store(args_.results[0], {job_.m, job_.n}, [](Scratch scratch, int i, int j) {
      return i > j ? scratch.a()(i, j) * scratch.unit() : triangle_entry(scratch, i, j);
    });
    store(args_.results[1], {1, job_.rank()},
          [](Scratch scratch, int, int j) { return scratch.taus()[j] * scratch.unit(); });
  }

  // unm2r. Applies Q or Q^H to the columns of b from `begin` to `end`, which are a block or more.
  SHOAL_INLINE void apply_reflectors(Int64 begin, Int64 end) const {
    load_matrix();
    load(args_.operands[1], {1, job_.rank()},
         [](Scratch scratch, int, int j) -> V& { return scratch.taus()[j]; });
    team::for_each<Team>(0, job_.rank(), [&](int k) { scratch_.a()(k, k) = V(1); });
    const bool is_adjoint = is_transposed(job_.options.transpose);
    SHOAL_NO_UNROLL
    for (Int64 first = begin; first < end; first += job_.rhs_block) {
      // The last block may overlap the one before, and write the same results again.
      const Window rhs_block{job_.m, job_.rhs_block, args_.columns,
                             first + job_.rhs_block < end ? first : end - job_.rhs_block};
      load(args_.operands[2], rhs_block,
           [](Scratch scratch, int i, int j) -> V& { return scratch.second()(i, j); });
      SHOAL_NO_UNROLL
      for (int step = 0; step < job_.rank(); ++step) {
        const int k = is_adjoint ? step : job_.rank() - 1 - step;
        const V tau = scratch_.taus()[k];
        team::reflect<Team>(scratch_.a().from(k, k), is_adjoint ? conj(tau) : tau,
                            scratch_.second().from(k, 0), job_.m - k, job_.rhs_block);
      }
      store(args_.results[0], rhs_block,
            [](Scratch scratch, int i, int j) { return scratch.second()(i, j); });
    }
  }

  SHOAL_INLINE void apply_reflectors() const { apply_reflectors(0, args_.columns); }

  SHOAL_INLINE void eigh() const {
    load_matrix();
    team::eigh<Team>(scratch_);
    store_values(args_.results[0]);
    if (!job_.has_vectors) return;
    store(args_.results[1], {job_.n, job_.n}, [](Scratch scratch, int i, int j) {
      return team::sorted_entry(scratch, scratch.a(), i, j);
    });
  }

  SHOAL_INLINE void eigvalsh() const { eigh(); }

  SHOAL_INLINE void svd() const {
    load_matrix();
    team::svd<Team>(scratch_);
    store_values(job_.has_vectors ? args_.results[1] : args_.results[0]);
    if (!job_.has_vectors) return;
    store(args_.results[0], {job_.m, job_.is_full() ? job_.m : job_.rank()},
          [](Scratch scratch, int i, int j) {
            return team::sorted_entry(
                scratch, scratch.job.works_on_transpose() ? scratch.second() : scratch.a(), i, j);
          });
    store(args_.results[2], {job_.is_full() ? job_.n : job_.rank(), job_.n},
          [](Scratch scratch, int i, int j) {
            return team::sorted_entry(
                scratch, scratch.job.works_on_transpose() ? scratch.a() : scratch.second(), j, i);
          });
  }

  SHOAL_INLINE void svdvals() const { svd(); }

 private:
  template <class Target>
  SHOAL_INLINE void load(const void* array, Window window, Target target) const {
    loader_.load(static_cast<const T*>(array), window, target);
  }

  template <class Function>
  SHOAL_INLINE void store(void* array, Window window, Function value) const {
    loader_.store(static_cast<T*>(array), window, value);
  }

  SHOAL_INLINE void load_matrix() const {
    load(args_.operands[0], {job_.m, job_.n}, [](Scratch scratch, int i, int j) -> V& {
      return scratch.job.works_on_transpose() ? scratch.a()(j, i) : scratch.a()(i, j);
    });
  }

  SHOAL_INLINE void store_triangle(void* array) const {
    store(array, {job_.factor_columns(), job_.n}, [](Scratch scratch, int i, int j) {
      return i > j ? V(0) : triangle_entry(scratch, i, j);
    });
  }

  SHOAL_INLINE void store_values(void* array) const {
    loader_.store(static_cast<RealOf<T>*>(array), {1, job_.rank()},
                  [](Scratch scratch, int, int j) { return team::sorted_value(scratch, j); });
  }

  // geqr2. Leaves R's diagonal in `diagonals().d`, the rest of it above that of `a`, and the
  // reflectors below.
  SHOAL_INLINE void triangularise() const {
    load_matrix();
    team::normalise<Team>(scratch_);
    SHOAL_NO_UNROLL
    for (int k = 0; k < job_.rank(); ++k) {
      team::clear_column<Team>(scratch_.a().from(k, k), job_.m - k, job_.n - k, scratch_.taus()[k],
                               scratch_.diagonals().d[k]);
    }
  }

  static SHOAL_INLINE V triangle_entry(Scratch scratch, int i, int j) {
    return (i == j ? V(scratch.diagonals().d[i]) : scratch.a()(i, j)) * scratch.scale();
  }

  const Arguments& args_;
  const Loader& loader_;
  Scratch scratch_;
  team::Job job_;
};

}  // namespace shoal::launch
