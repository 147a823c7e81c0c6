// hetd2 and ungtr with each lane's columns in its registers, on a GPU. See held_columns.h.
//
// A lane holds whole columns, and not only their part of one triangle. That doubles the arithmetic,
// but then a column's product with a reflector is also its row's, and needs no other lane.
#pragma once

#include "shoal/linalg/orthogonal/held_columns.h"

namespace shoal::team {

template <class Team, class V>
using HermitianColumns =
    HeldColumns<Team, V, kSizedJob<Team, Method::kEigh>.held_layout(Team::kLanes, sizeof(V)),
                Team::kSpec.n>;

template <class Team, class V>
class HeldHermitian : HermitianColumns<Team, V> {
  using Base = HermitianColumns<Team, V>;
  using R = RealOf<V>;
  using Base::column, Base::scratch_, Base::x_;
  using Base::kAcross, Base::kLanes, Base::kPadded, Base::kPanel, Base::kRank, Base::kSlots;
  using Wave = typename Team::InWave;
  static constexpr int N = Team::kSpec.n;

 public:
  SHOAL_INLINE explicit HeldHermitian(Scratch<V> scratch) : Base(scratch) {}

  // Leaves the tridiagonal matrix in `diagonals()`, and Q in `a`.
  SHOAL_INLINE void tridiagonalise() {
    this->load(scratch_.a());
    for_each<Team>(0, kPadded, [&](int i) {
      if constexpr (kLanes > 1) products()[i] = V(0);
    });
    for_each_panel<kRank, kPanel>([&]<int kFirst, int kCount>() SHOAL_INLINE_LAMBDA {
      SHOAL_NO_UNROLL
      for (int k = kFirst; k < kFirst + kCount; ++k) {
        this->template make_reflector<kFirst>(k);
        // The last reflection is of one entry, and changes only a phase.
        if (k + 2 < N) reflect_both_sides<kFirst>(k);
      }
    });
    this->for_each_held([&](V x, int s, int r) {
      const bool is_near = s == kSlots - 1 && (r + Base::kChunk) * Base::kSplit >= N;
      if (is_near && Base::row(r) == N - 1 && column(s) == N - 1)
        scratch_.diagonals().d[N - 1] = real_part(x);
    });
    if (!scratch_.job.has_vectors) return Team::sync();
    if constexpr (kLanes == 1) this->store();
    this->multiply_reflections();
    this->store();
  }

 private:
  SHOAL_INLINE V* products() {
    constexpr Job kJob = kSizedJob<Team, Method::kEigh>;
    constexpr int kPlace = kJob.held_layout(kLanes, sizeof(V)).end_of_reflectors();
    return kLanes == 1 ? &own_products_[0] : scratch_.matrices + kPlace;
  }

  // a = H^H a H = a - u v^H - v (u - c v)^H, where u = tau a v and c = |tau|^2 v^H a v. In this
  // form a lane needs c only for its own columns, which saves a barrier.
  template <int kFirst>
  SHOAL_INLINE void reflect_both_sides(int k) {
    constexpr int kSlot = (kLanes == 1 ? kFirst + 1 : kFirst) / kAcross;
    V* const v = this->template reflector<kFirst>(k);
    V* const u = products();
    const V tau = scratch_.taus()[k];
    const bool is_done = Base::template is_done<kFirst>(k + 1);
    V own_u[kSlots];
    V own_v[kSlots];
    if (!is_done) {
      this->template multiply_columns<kFirst>(v, k + 1, own_u);
      SHOAL_UNROLL
      for (int s = kSlot; s < kSlots; ++s) {
        own_u[s] = conj(own_u[s]) * tau;
        own_v[s] = column(s) > k && column(s) < N ? v[column(s)] : V(0);
        if (column(s) < N && Team::lane() % Base::kSplit == 0) u[column(s)] = own_u[s];
      }
    }
    Team::sync();
    if (is_done) return;

    R partial_sum(0);
    SHOAL_UNROLL
    for (int first = Base::template kTop<kFirst>; first < N; first += Wave::kLanes) {
      const int i = first + Wave::lane();
      if (i < N) partial_sum = partial_sum + real_part(conj(v[i] * tau) * u[i]);
    }
    const R curvature = Wave::sum(partial_sum);
    SHOAL_UNROLL
    for (int s = kSlot; s < kSlots; ++s) own_u[s] = add_scaled(own_u[s], own_v[s], -curvature);
    const auto update = [&](int r, V v_entry, V u_entry) SHOAL_INLINE_LAMBDA {
      SHOAL_UNROLL
      for (int s = kSlot; s < kSlots; ++s) {
        x_[s][r] = subtract_product(subtract_product(x_[s][r], u_entry, conj(own_v[s])), v_entry,
                                    conj(own_u[s]));
      }
    };
    Base::for_each_row(Base::template kTop<kFirst>, update, v, u);
  }

  V own_products_[kLanes == 1 ? N : 1];
};

}  // namespace shoal::team
