// larf, hetd2's update and lasr on one matrix, with adjacent entries in the lanes of a vector.
//
// These are the O(n^3) part of QR, eigh and the SVD. They overload a team's functions, so the rest
// of those algorithms is the team's own, on scalars.
#pragma once

#include <concepts>
#include <functional>

#include "linalg/cpu/blocked/lines.h"
#include "shoal/blas/block_reflector.h"
#include "shoal/blas/givens.h"

namespace shoal::cpu::SHOAL_ISA {
namespace blocked {

struct Team : team::Solo<> {
  static constexpr int kPanel = kVectorBytes == 64 ? 4 : 2;
  static constexpr int kFewestTrailing = 32;
};

// a -= tau v v^H a, where a's rows are contiguous.
template <class V>
void reflect_across(auto v, V tau, Lines<V> a, int rows) {
  constexpr int kW = kFullWidth<ScalarOf<V>>;
  const auto update = [&]<int kVectors>(int place, const Reals<V>(&sums)[kVectors]) {
    Multiples<V> weights[kVectors];
    for (int c = 0; c < kVectors; ++c) {
      const Reals<V> weight = Multiples<V>(sums[c]).take_from(Reals<V>(0), -tau);
      weights[c] = Multiples<V>(a.zero_outside(place + c * kW, weight));
    }
    for (int i = 0; i < rows; ++i) {
      const V factor = v(i);
      for (int c = 0; c < kVectors; ++c)
        a.store(i, place + c * kW, weights[c].take_from(a.load(i, place + c * kW), factor));
    }
  };
  a.combine(rows, [&](int i) { return conj(v(i)); }, update);
}

// The same for `kCount` contiguous columns from `first`.
template <int kCount, class V>
void reflect_along(const Beside<V>& v, V tau, Lines<V> a, int first) {
  constexpr int kW = kFullWidth<ScalarOf<V>>;
  // The imaginary part of v^H x is the real part of (i v)^H x.
  Reals<V> sums[kCount][kParts<V>] = {};
  for (int place = 0; place < a.end(); place += kW) {
    const Multiples<V> own = v.at(place);
    for (int c = 0; c < kCount; ++c) {
      for (int p = 0; p < kParts<V>; ++p)
        sums[c][p] = fma(own.of[p], a.load(first + c, place), sums[c][p]);
    }
  }
  const auto total = [](Reals<V> x) { return entry_in(reduce(x, std::plus<>()), 0); };
  V weights[kCount];
  for (int c = 0; c < kCount; ++c) {
    weights[c] = V(total(sums[c][0]));
    if constexpr (kParts<V> == 2) weights[c].im = total(sums[c][1]);
    weights[c] = weights[c] * tau;
  }
  for (int place = 0; place < a.end(); place += kW) {
    const Multiples<V> own = v.at(place);
    for (int c = 0; c < kCount; ++c)
      a.store(first + c, place, own.take_from(a.load(first + c, place), weights[c]));
  }
}

}  // namespace blocked

// As in shoal/blas/householder.h.
template <std::same_as<blocked::Team> Team, Transpose kForm = Transpose::kNone, class V>
[[gnu::flatten, gnu::noinline]] void reflect(team::Matrix<V> v, V tau, team::Matrix<V> a, int rows,
                                             int columns) {
  using namespace blocked;
  if (columns == 0) return;
  const auto entry = [&](int i) { return oriented<kForm>(v(i, 0)); };
  if (a.column_stride == 1)
    return reflect_across(entry, tau, Lines<V>(a.data, columns, a.row_stride), rows);
  const Lines<V> lines(a.data, rows, a.column_stride);
  const Beside<V> reflector(lines, entry);
  team::in_chunks<4>(columns,
                     [&]<int kCount>(int j) { reflect_along<kCount>(reflector, tau, lines, j); });
}

// As in shoal/blas/block_reflector.h.
template <std::same_as<blocked::Team> Team, bool kIsAdjoint, class V>
[[gnu::flatten, gnu::noinline]] void reflect_by_panel(team::Matrix<V> v, const V* taus,
                                                      team::Matrix<V> a, int rows, int columns) {
  using namespace blocked;
  using S = ScalarOf<V>;
  constexpr int kW = kFullWidth<S>;
  if (a.column_stride != 1) {
    for (int step = 0; step < Team::kPanel; ++step) {
      const int k = kIsAdjoint ? step : Team::kPanel - 1 - step;
      reflect<Team>(v.from(k, k), kIsAdjoint ? conj(taus[k]) : taus[k], a.from(k, 0), rows - k,
                    columns);
    }
    return;
  }
  const team::BlockReflector<V, Team::kPanel, kIsAdjoint> q(v, taus, rows);
  const Lines<V> lines(a.data, columns, a.row_stride);
  for_each_block_column<S, kMostTileVectors<S> / kParts<V>>(
      lines.end(), [&]<int kVectors>(int place) {
        const auto load = [&](int i, int c) { return Adjacent<V>{lines.load(i, place + c * kW)}; };
        Adjacent<V> weights[Team::kPanel][kVectors] = {};
        q.weigh(load, weights);
        for (auto& row : weights) {
          for (int c = 0; c < kVectors; ++c)
            row[c].parts = lines.zero_outside(place + c * kW, row[c].parts);
        }
        q.update(
            load, [&](int i, int c, Adjacent<V> x) { lines.store(i, place + c * kW, x.parts); },
            weights);
      });
}

// As in shoal/linalg/orthogonal/eigh.h, where columns are contiguous.
template <std::same_as<blocked::Team> Team, class V>
[[gnu::flatten, gnu::noinline]] void reflect_both_sides(team::Matrix<V> v, V tau, team::Matrix<V> a,
                                                        int n, V* w) {
  using namespace blocked;
  using S = ScalarOf<V>;
  constexpr int kW = kFullWidth<S>;
  const Lines<V> lines(a.data, n, a.column_stride);
  const Beside<V> reflector(lines, [&](int i) { return v(i, 0); });
  Reals<V> products[kLongestReflector * kParts<V> / kW + 1];
  Reals<V> curvatures(0);
  const auto keep = [&]<int kVectors>(int place, const Reals<V>(&sums)[kVectors]) {
    for (int c = 0; c < kVectors; ++c, place += kW) {
      products[place / kW] = lines.zero_outside(place, sums[c]);
      curvatures = fma(reflector.at(place).of[0], products[place / kW], curvatures);
    }
  };
  lines.combine(n, [&](int j) { return v(j, 0); }, keep);

  const auto curvature = entry_in(reduce(curvatures, std::plus<>()), 0);
  const V weight(curvature * squared_modulus(tau) * RealOf<V>(0.5F));
  for (int place = 0; place < lines.end(); place += kW) {
    const Reals<V> scaled = Multiples<V>(products[place / kW]).take_from(Reals<V>(0), -tau);
    products[place / kW] = reflector.at(place).take_from(scaled, weight);
  }
  __builtin_memcpy(static_cast<void*>(w), reinterpret_cast<const S*>(products) + lines.begin(),
                   n * sizeof(V));

  for_each_block_column<S, kMostTileVectors<S> / kParts<V>>(
      lines.end(), [&]<int kVectors>(int place) {
        Multiples<V> own_v[kVectors];
        Multiples<V> own_w[kVectors];
        for (int c = 0; c < kVectors; ++c) {
          own_v[c] = reflector.at(place + c * kW);
          own_w[c] = Multiples<V>(products[place / kW + c]);
        }
        for (int j = 0; j < n; ++j) {
          const V of_w = conj(w[j]);
          const V of_v = conj(v(j, 0));
          for (int c = 0; c < kVectors; ++c) {
            const Reals<V> x = own_v[c].take_from(lines.load(j, place + c * kW), of_w);
            lines.store(j, place + c * kW, own_w[c].take_from(x, of_v));
          }
        }
      });
}

// As in shoal/blas/givens.h, where columns are contiguous.
template <std::same_as<blocked::Team> Team, class V>
[[gnu::flatten, gnu::noinline]] void rotate(team::Matrix<V> z, int rows,
                                            team::Rotations<RealOf<V>> rotations, int begin,
                                            int end) {
  using namespace blocked;
  constexpr int kW = kFullWidth<ScalarOf<V>>;
  const Lines<V> lines(z.data, rows, z.column_stride);
  for_each_block_column<ScalarOf<V>>(lines.end(), [&]<int kVectors>(int place) {
    Reals<V> carried[kVectors];
    for (int c = 0; c < kVectors; ++c) carried[c] = lines.load(begin, place + c * kW);
    for (int j = begin; j < end; ++j) {
      const Reals<V> cosine = spread(rotations.cosines[j]);
      const Reals<V> sine = spread(rotations.sines[j]);
      for (int c = 0; c < kVectors; ++c) {
        const Reals<V> right = lines.load(j + 1, place + c * kW);
        lines.store(j, place + c * kW, fma(carried[c], cosine, right * sine));
        carried[c] = subtract_product(right * cosine, carried[c], sine);
      }
    }
    for (int c = 0; c < kVectors; ++c) lines.store(end, place + c * kW, carried[c]);
  });
}

}  // namespace shoal::cpu::SHOAL_ISA
