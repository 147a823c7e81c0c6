// The rows or columns of a team's matrix, as vectors of adjacent entries.
//
// Rows or columns start on a vector and are padded to whole ones. A part of a matrix is widened to
// the vectors that it touches, whose other lanes get a factor of zero. So all must be finite.
#pragma once

#include <cstdint>

#include "linalg/cpu/blocked/tile.h"

namespace shoal::cpu::SHOAL_ISA::blocked {

constexpr int kLongestReflector = 256;

// The real numbers of an entry. A vector holds complex entries with their parts interleaved.
template <class V>
constexpr int kParts = sizeof(V) / sizeof(ScalarOf<V>);

template <class V>
using Reals = Vector<ScalarOf<V>>;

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

}  // namespace shoal::cpu::SHOAL_ISA::blocked
