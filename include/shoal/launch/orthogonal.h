// QR, the Hermitian eigenproblem and the SVD on any device: load, call an algorithm, store.
//
// `Porter` moves the matrices of the teams that keep step. They are in step after each move.
//
//   room()                           the calling team's
//   load(array, window, target)      sets each `target(room, i, j)` from the array
//   store(array, window, source)     sets the array from each `source(room, i, j)`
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

template <class Porter>
class Orthogonal {
  using Team = typename Porter::Team;
  using T = typename Porter::Stored;
  using V = typename Porter::Value;
  using Room = team::Room<V>;

 public:
  SHOAL_INLINE Orthogonal(const Arguments& args, const Porter& porter)
      : args_(args), porter_(porter), room_(porter.room()), job_(room_.job) {}

  SHOAL_INLINE void qr() const {
    qr_triangle();
    team::multiply_reflections<Team>(room_.a(), room_.taus(), job_.rank(), room_.a(), job_.m,
                                     job_.factor_columns());
    store(args_.result, {job_.m, job_.factor_columns()},
          [](Room room, int i, int j) { return room.a()(i, j) * room.unit(); });
  }

  SHOAL_INLINE void qr_triangle() const {
    triangularise();
    store(args_.second_result, {job_.factor_columns(), job_.n},
          [](Room room, int i, int j) { return i > j ? V(0) : triangle_entry(room, i, j); });
  }

  SHOAL_INLINE void qr_reflectors() const {
    triangularise();
    store(args_.result, {job_.m, job_.n}, [](Room room, int i, int j) {
      return i > j ? room.a()(i, j) * room.unit() : triangle_entry(room, i, j);
    });
    store(args_.second_result, {1, job_.rank()},
          [](Room room, int, int j) { return room.taus()[j] * room.unit(); });
  }

  // Applies Q or Q^H to the columns of b from `begin` to `end`, which are a strip or more.
  SHOAL_INLINE void apply_reflectors(Int64 begin, Int64 end) const {
    load_matrix();
    load(args_.taus, {1, job_.rank()}, [](Room room, int, int j) -> V& { return room.taus()[j]; });
    team::for_each<Team>(0, job_.rank(), [&](int k) { room_.a()(k, k) = V(1); });
    const bool is_adjoint = is_transposed(job_.options.transpose);
    SHOAL_NO_UNROLL
    for (Int64 first = begin; first < end; first += job_.strip) {
      // The last strip may overlap the one before, and write the same results again.
      const Window strip{job_.m, job_.strip, args_.columns,
                         first + job_.strip < end ? first : end - job_.strip};
      load(args_.b, strip, [](Room room, int i, int j) -> V& { return room.second()(i, j); });
      SHOAL_NO_UNROLL
      for (int step = 0; step < job_.rank(); ++step) {
        const int k = is_adjoint ? step : job_.rank() - 1 - step;
        const V tau = room_.taus()[k];
        team::reflect<Team>(room_.a().from(k, k), is_adjoint ? conj(tau) : tau,
                            room_.second().from(k, 0), job_.m - k, job_.strip);
      }
      store(args_.result, strip, [](Room room, int i, int j) { return room.second()(i, j); });
    }
  }

  SHOAL_INLINE void apply_reflectors() const { apply_reflectors(0, args_.columns); }

  SHOAL_INLINE void eigh() const {
    load_matrix();
    team::eigh<Team>(room_);
    store_values();
    if (!job_.has_vectors) return;
    store(args_.result, {job_.n, job_.n},
          [](Room room, int i, int j) { return team::sorted_entry(room, room.a(), i, j); });
  }

  SHOAL_INLINE void eigvalsh() const { eigh(); }

  SHOAL_INLINE void svd() const {
    load_matrix();
    team::svd<Team>(room_);
    store_values();
    if (!job_.has_vectors) return;
    store(args_.result, {job_.m, job_.is_full() ? job_.m : job_.rank()},
          [](Room room, int i, int j) {
            return team::sorted_entry(room, room.job.is_turned() ? room.second() : room.a(), i, j);
          });
    store(args_.second_result, {job_.is_full() ? job_.n : job_.rank(), job_.n},
          [](Room room, int i, int j) {
            return team::sorted_entry(room, room.job.is_turned() ? room.a() : room.second(), j, i);
          });
  }

  SHOAL_INLINE void svdvals() const { svd(); }

 private:
  template <class Target>
  SHOAL_INLINE void load(const void* array, Window window, Target target) const {
    porter_.load(static_cast<const T*>(array), window, target);
  }

  template <class Source>
  SHOAL_INLINE void store(void* array, Window window, Source source) const {
    porter_.store(static_cast<T*>(array), window, source);
  }

  SHOAL_INLINE void load_matrix() const {
    load(args_.a, {job_.m, job_.n}, [](Room room, int i, int j) -> V& {
      return room.job.is_turned() ? room.a()(j, i) : room.a()(i, j);
    });
  }

  SHOAL_INLINE void store_values() const {
    porter_.store(static_cast<RealOf<T>*>(args_.result_real), {1, job_.rank()},
                  [](Room room, int, int j) { return team::sorted_value(room, j); });
  }

  // Leaves R's diagonal in the band, the rest of it above that of `a`, and the reflectors below.
  SHOAL_INLINE void triangularise() const {
    load_matrix();
    team::normalise<Team>(room_);
    SHOAL_NO_UNROLL
    for (int k = 0; k < job_.rank(); ++k) {
      team::clear_column<Team>(room_.a().from(k, k), job_.m - k, job_.n - k, room_.taus()[k],
                               room_.band().d[k]);
    }
  }

  static SHOAL_INLINE V triangle_entry(Room room, int i, int j) {
    return (i == j ? V(room.band().d[i]) : room.a()(i, j)) * room.scale();
  }

  const Arguments& args_;
  const Porter& porter_;
  Room room_;
  team::Job job_;
};

}  // namespace shoal::launch
