// larf, hetd2's update and lasr on one matrix, with adjacent entries in the lanes of a vector.
//
// These are the O(n^3) part of QR, eigh and the SVD. They overload a team's functions, so the rest
// of those algorithms is the team's own, on scalars.
//
// Rows or columns start on a vector and are padded to whole ones. A part of a matrix is widened to
// the vectors that it touches, whose other lanes get a factor of zero. So all must be finite.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>

#include "linalg/cpu/blocked/tile.h"
#include "shoal/blas/block_reflector.h"
#include "shoal/blas/givens.h"

namespace shoal::cpu::SHOAL_ISA {
namespace blocked {

struct Team : team::Solo<> {
  static constexpr int kPanel = kVectorBytes == 64 ? 4 : 2;
  static constexpr int kFewestTrailing = 32;
};

constexpr int kLongestReflector = 256;

// The real numbers of an entry. A vector holds complex entries with their parts interleaved.
template <class V>
constexpr int kParts = sizeof(V) / sizeof(ScalarOf<V>);

template <class V>
using Reals = Vector<ScalarOf<V>>;

template <class S, int W>
Pack<S, W> times_i(Pack<S, W> x) {
  return shuffle<[](int lane) { return lane % 2 == 0 ? W + lane + 1 : lane - 1; }>(x, -x);
}

// x, and i x if it is complex, so that its multiples take only real products.
template <class V>
struct Multiples {
  Reals<V> of[kParts<V>];

  Multiples() = default;
  explicit Multiples(Reals<V> x) {
    of[0] = x;
    if constexpr (kParts<V> == 2) of[1] = times_i(x);
  }

  // c - factor x
  Reals<V> take_from(Reals<V> c, V factor) const {
    c = subtract_product(c, spread(real_part(factor)), of[0]);
    if constexpr (kParts<V> == 2) c = subtract_product(c, spread(factor.im), of[1]);
    return c;
  }
};

// Adjacent entries of a row, with the arithmetic that a BlockReflector needs.
template <class V>
struct Adjacent {
  Reals<V> parts;

  friend Adjacent subtract_product(Adjacent c, Adjacent x, V factor) {
    return {Multiples<V>(x.parts).take_from(c.parts, factor)};
  }
  friend Adjacent add_product(Adjacent c, Adjacent x, V factor) {
    return subtract_product(c, x, -factor);
  }
  friend Adjacent operator*(Adjacent x, V factor) { return add_product({Reals<V>(0)}, x, factor); }
};

// The vectors that cover `count` adjacent entries, and those of the lines at intervals of `stride`.
template <class V>
class Lines {
  using S = ScalarOf<V>;
  static constexpr int kW = kFullWidth<S>;

 public:
  Lines(V* first, int count, int stride)
      : begin_(static_cast<int>(reinterpret_cast<std::uintptr_t>(first) / sizeof(S) % kW)),
        end_(begin_ + count * kParts<V>),
        stride_(Int64{stride} * kParts<V>),
        data_(reinterpret_cast<S*>(first) - begin_) {}

  // Places count real numbers from the start of the first vector.
  int begin() const { return begin_; }
  int end() const { return end_; }

  Reals<V> load(int line, int place) const { return Reals<V>::load(at(line, place)); }
  void store(int line, int place, Reals<V> x) const { x.store(at(line, place)); }

  Reals<V> zero_outside(int place, Reals<V> x) const {
    const Reals<V> places = count_from<S>(place);
    return select(places >= Reals<V>(begin_) && places < Reals<V>(end_), x, Reals<V>(0));
  }

  // Calls `visit(place, sums)` with a few vectors at a time of the sum of `factor(i)` times line i.
  void combine(int lines, auto factor, auto visit) const {
    for_each_block_column<S>(end_, [&]<int kVectors>(int place) {
      Reals<V> sums[kParts<V>][kVectors] = {};
      for (int i = 0; i < lines; ++i) {
        const V weight = factor(i);
        for (int c = 0; c < kVectors; ++c) {
          const Reals<V> x = load(i, place + c * kW);
          sums[0][c] = fma(spread(real_part(weight)), x, sums[0][c]);
          if constexpr (kParts<V> == 2) sums[1][c] = fma(spread(weight.im), x, sums[1][c]);
        }
      }
      if constexpr (kParts<V> == 2) {
        for (int c = 0; c < kVectors; ++c) sums[0][c] += times_i(sums[1][c]);
      }
      visit(place, sums[0]);
    });
  }

 private:
  S* at(int line, int place) const { return data_ + line * stride_ + place; }

  int begin_;
  int end_;
  Int64 stride_;
  S* data_;
};

// A copy of a vector that lies as each of some Lines does, with zeros around it.
template <class V>
class Beside {
  using S = ScalarOf<V>;
  static constexpr int kW = kFullWidth<S>;

 public:
  Beside(const Lines<V>& lines, auto entry) {
    Reals<V>(0).store(parts_);
    Reals<V>(0).store(parts_ + (lines.end() - 1) / kW * kW);
    for (int place = lines.begin(), i = 0; place < lines.end(); place += kParts<V>, ++i) {
      const V x = entry(i);
      __builtin_memcpy(parts_ + place, &x, sizeof(V));
    }
  }

  Multiples<V> at(int place) const { return Multiples<V>(Reals<V>::load(parts_ + place)); }

 private:
  alignas(kVectorBytes) S parts_[kLongestReflector * kParts<V> + kW];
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
