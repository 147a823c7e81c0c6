// A SIMD value with one matrix's entry in each lane, in the vocabulary of shoal/core/real.h.
//
// A library that is built for several instruction sets passes the name of each as SHOAL_ISA. A pack
// of one lane rounds as a wide one does, so a matrix gets the same bits wherever it is in a batch.
// A comparison gives a mask, which has the compiler's own `!`, `&&` and `||`.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#ifdef __FMA__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "shoal/core/complex.h"

#ifndef SHOAL_ISA
#define SHOAL_ISA host
#endif

namespace shoal::cpu::SHOAL_ISA {

#ifdef __AVX512F__
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

constexpr int kCacheLineBytes = 64;
// A stream must be asked for so far ahead to hide the memory's latency.
constexpr int kPrefetchBytes = 2048;

template <class S, int W>
struct NativeVector {
  // GCC drops the attribute from an alias of a dependent type.
  typedef S Type __attribute__((vector_size(W * sizeof(S))));  // NOLINT(modernize-use-using)
};

template <class S>
struct NativeVector<S, 1> {
  using Type = S;
};

template <class S, int W>
using Native = typename NativeVector<S, W>::Type;

template <class S, int W>
struct Pack {
  using Scalar = S;
  static constexpr int kLanes = W;

  Native<S, W> lanes;

  Pack() = default;
  template <class Number>
    requires std::is_arithmetic_v<Number>
  constexpr explicit Pack(Number value) : lanes(static_cast<S>(value) - Native<S, W>{}) {}

  static Pack of(Native<S, W> lanes) {
    Pack pack;
    pack.lanes = lanes;
    return pack;
  }

  static Pack load(const S* source) {
    Pack pack;
    __builtin_memcpy(&pack.lanes, source, sizeof(lanes));
    return pack;
  }

  void store(S* target) const { __builtin_memcpy(target, &lanes, sizeof(lanes)); }

  // Lane i holds `value(i)`.
  template <class Value>
  static Pack generate(Value value) {
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
      return of(Native<S, W>{static_cast<S>(value(kLane))...});
    }(std::make_integer_sequence<int, W>());
  }

  S operator[](int lane) const {
    if constexpr (W == 1) {
      return lanes;
    } else {
      return lanes[lane];
    }
  }

  friend Pack operator-(Pack a) { return of(-a.lanes); }
  friend Pack operator+(Pack a, Pack b) { return of(a.lanes + b.lanes); }
  friend Pack operator-(Pack a, Pack b) { return of(a.lanes - b.lanes); }
  friend Pack operator*(Pack a, Pack b) { return of(a.lanes * b.lanes); }
  friend Pack operator/(Pack a, Pack b) { return of(a.lanes / b.lanes); }
  friend Pack operator%(Pack a, Pack b) { return of(a.lanes % b.lanes); }
  friend Pack operator&(Pack a, Pack b) { return of(a.lanes & b.lanes); }
  friend Pack operator|(Pack a, Pack b) { return of(a.lanes | b.lanes); }
  friend Pack operator^(Pack a, Pack b) { return of(a.lanes ^ b.lanes); }
  friend Pack operator<<(Pack a, Pack b) { return of(a.lanes << b.lanes); }
  friend Pack operator>>(Pack a, Pack b) { return of(a.lanes >> b.lanes); }
  friend Pack operator~(Pack a) { return of(~a.lanes); }
  Pack& operator+=(Pack x) { return *this = *this + x; }
  Pack& operator-=(Pack x) { return *this = *this - x; }
  Pack& operator*=(Pack x) { return *this = *this * x; }
  Pack& operator/=(Pack x) { return *this = *this / x; }
  friend auto operator<=(Pack a, Pack b) { return a.lanes <= b.lanes; }
  friend auto operator>=(Pack a, Pack b) { return a.lanes >= b.lanes; }
  friend auto operator<(Pack a, Pack b) { return a.lanes < b.lanes; }
  friend auto operator>(Pack a, Pack b) { return a.lanes > b.lanes; }
  friend auto operator==(Pack a, Pack b) { return a.lanes == b.lanes; }
  friend auto operator!=(Pack a, Pack b) { return a.lanes != b.lanes; }
};

// W values of a real or complex type.
template <class T, int W>
using Packed = std::conditional_t<std::is_floating_point_v<T>, Pack<ScalarOf<T>, W>,
                                  Complex<Pack<ScalarOf<T>, W>>>;

template <class T>
constexpr int kFullWidth = kVectorBytes / sizeof(ScalarOf<T>);

// Lane i is lane `kSource(i)` of a and b, laid end to end.
template <auto kSource, class S, int W>
Pack<S, W> shuffle(Pack<S, W> a, Pack<S, W> b) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return Pack<S, W>::of(__builtin_shufflevector(a.lanes, b.lanes, kSource(kLane)...));
  }(std::make_integer_sequence<int, W>());
}

// Every lane gets the combination of them all.
template <int kDistance = 1, class S, int W, class Combine>
Pack<S, W> reduce(Pack<S, W> x, Combine combine) {
  if constexpr (kDistance == W) {
    return x;
  } else {
    const Pack<S, W> partners = shuffle<[](int lane) { return lane ^ kDistance; }>(x, x);
    return reduce<2 * kDistance>(combine(x, partners), combine);
  }
}

// As `static_cast` in each lane.
template <class To, class S, int W>
Pack<To, W> convert(Pack<S, W> x) {
  if constexpr (W == 1) {
    return Pack<To, W>(x.lanes);
  } else {
    return Pack<To, W>::of(__builtin_convertvector(x.lanes, Native<To, W>));
  }
}

// A mask's lanes are as wide as the values that were compared. This gives it the width of P's.
template <class P, class Mask>
auto mask_for(Mask mask) {
  using Wanted = decltype(P() < P());
  if constexpr (std::is_arithmetic_v<Mask> || sizeof(Mask) == sizeof(Wanted)) {
    return mask;
  } else {
    return __builtin_convertvector(mask, Wanted);
  }
}

// Whether a mask holds in some lane.
template <class Mask>
bool any(Mask mask) {
  if constexpr (std::is_arithmetic_v<Mask>) {
    return mask;
  } else {
    const Mask none{};
    return __builtin_memcmp(&mask, &none, sizeof(mask)) != 0;
  }
}

template <class Mask, class S, int W>
Pack<S, W> select(Mask mask, Pack<S, W> yes, Pack<S, W> no) {
  return Pack<S, W>::of(mask_for<Pack<S, W>>(mask) ? yes.lanes : no.lanes);
}

template <class S, int W>
Pack<S, W> abs(Pack<S, W> x) {
  if constexpr (W == 1) {
    return Pack<S, W>(shoal::abs(x.lanes));
  } else {
    using Bits = Native<typename Format<S>::Bits, W>;
    const Bits sign = __builtin_bit_cast(Bits, Pack<S, W>(-0.0).lanes);
    return __builtin_bit_cast(Pack<S, W>, __builtin_bit_cast(Bits, x.lanes) & ~sign);
  }
}

template <class S, int W>
Pack<S, W> sqrt(Pack<S, W> x) {
  return Pack<S, W>::generate([x](int lane) { return shoal::sqrt(x[lane]); });
}

template <class S, int W>
Pack<S, W> copy_sign(Pack<S, W> x, Pack<S, W> sign) {
  using Bits = Pack<typename Format<S>::Bits, W>;
  return select(__builtin_bit_cast(Bits, sign) < Bits(0), -abs(x), abs(x));
}

// c + a b, or c - a b: fused if the instruction set can. Left to negate `a` itself, GCC takes a
// register for the sign bit, and a tile's sums then spill.
template <bool kSubtracts, class S, int W>
Pack<S, W> accumulate(Pack<S, W> c, Pack<S, W> a, Pack<S, W> b) {
#if (defined(__FMA__) && defined(__AVX2__)) || defined(__aarch64__)
  using P = Pack<S, W>;
  [[maybe_unused]] const auto x = a.lanes, y = b.lanes,
                              z = c.lanes;  // NOLINT(*-isolate-declaration)
  if constexpr (sizeof(P) < 16 || sizeof(P) > kVectorBytes) {
    return P::generate(
        [&](int lane) { return shoal::fma(kSubtracts ? -a[lane] : a[lane], b[lane], c[lane]); });
#ifdef __aarch64__
  } else if constexpr (sizeof(S) == 4) {
    return P::of(kSubtracts ? vfmsq_f32(z, x, y) : vfmaq_f32(z, x, y));
  } else {
    return P::of(kSubtracts ? vfmsq_f64(z, x, y) : vfmaq_f64(z, x, y));
#else
  } else if constexpr (sizeof(P) == 16 && sizeof(S) == 4) {
    return P::of(kSubtracts ? _mm_fnmadd_ps(x, y, z) : _mm_fmadd_ps(x, y, z));
  } else if constexpr (sizeof(P) == 16) {
    return P::of(kSubtracts ? _mm_fnmadd_pd(x, y, z) : _mm_fmadd_pd(x, y, z));
  } else if constexpr (sizeof(P) == 32 && sizeof(S) == 4) {
    return P::of(kSubtracts ? _mm256_fnmadd_ps(x, y, z) : _mm256_fmadd_ps(x, y, z));
  } else if constexpr (sizeof(P) == 32) {
    return P::of(kSubtracts ? _mm256_fnmadd_pd(x, y, z) : _mm256_fmadd_pd(x, y, z));
  } else if constexpr (sizeof(S) == 4) {
    return P::of(kSubtracts ? _mm512_fnmadd_ps(x, y, z) : _mm512_fmadd_ps(x, y, z));
  } else {
    return P::of(kSubtracts ? _mm512_fnmadd_pd(x, y, z) : _mm512_fmadd_pd(x, y, z));
#endif
  }
#else
  return kSubtracts ? c - a * b : c + a * b;
#endif
}

template <class S, int W>
Pack<S, W> fma(Pack<S, W> a, Pack<S, W> b, Pack<S, W> c) {
  return accumulate<false>(c, a, b);
}

template <class S, int W>
Pack<S, W> subtract_product(Pack<S, W> c, Pack<S, W> a, Pack<S, W> b) {
  return accumulate<true>(c, a, b);
}

// The rest overload functions of shoal/core/real.h, shoal/scope/team/team.h and
// shoal/linalg/lu/thread_pivoting.h.

#ifdef __AVX512F__
// GCC would compare and blend, which lengthens a chain of maxima.
using shoal::max;
inline Pack<float, 16> max(Pack<float, 16> a, Pack<float, 16> b) {
  return Pack<float, 16>::of(_mm512_max_ps(b.lanes, a.lanes));
}
inline Pack<double, 8> max(Pack<double, 8> a, Pack<double, 8> b) {
  return Pack<double, 8>::of(_mm512_max_pd(b.lanes, a.lanes));
}
#endif

template <class S, int W>
int lowest(Pack<S, W> index) {
  return static_cast<int>(reduce(index, [](auto a, auto b) { return min(a, b); })[0]);
}

template <class S, int W>
int highest(Pack<S, W> index) {
  return -lowest(-index);
}

template <class S, class Bits, int W>
Pack<S, W> pick(const Pack<S, W>* entries, int count, Pack<Bits, W> index, int stride) {
  if (count > W) {
    return Pack<S, W>::generate([&](int lane) { return entries[index[lane] * stride][lane]; });
  }
  Pack<S, W> found = entries[0];
  for (int i = 1; i < count; ++i)
    found = select(index == Pack<Bits, W>(i), entries[Int64{i} * stride], found);
  return found;
}

template <class S, class Bits, int W>
Complex<Pack<S, W>> pick(const Complex<Pack<S, W>>* entries, int count, Pack<Bits, W> index,
                         int stride) {
  const auto* parts = reinterpret_cast<const Pack<S, W>*>(entries);
  return {pick(parts, count, index, 2 * stride), pick(parts + 1, count, index, 2 * stride)};
}

template <class S, int W, class Visit>
void for_each_candidate(Pack<S, W> choice, int k, int n, Visit visit) {
  // Among few rows, skipping one saves less than the mispredicted branch costs. A user's
  // kernel may have more rows than `chosen` has bits.
  if (n - k <= W || n > 64) {
    for (int i = k + 1; i < n; ++i) visit(i, choice == Pack<S, W>(i));
    return;
  }
  std::uint64_t chosen = 0;
  for (int lane = 0; lane < W; ++lane) chosen |= std::uint64_t{1} << choice[lane];
  for (chosen &= ~(std::uint64_t{1} << k); chosen != 0; chosen &= chosen - 1) {
    const int i = __builtin_ctzll(chosen);
    visit(i, choice == Pack<S, W>(i));
  }
}

// A matrix as large as this is in memory, even if its size is fixed.
template <class S, int W, int N, class Visit>
  requires(N > 8)
void for_each_candidate(Pack<S, W> choice, int k, Fixed<N> /*n*/, Visit visit) {
  for_each_candidate(choice, k, N, visit);
}

}  // namespace shoal::cpu::SHOAL_ISA

template <class S, int W>
struct shoal::Traits<shoal::cpu::SHOAL_ISA::Pack<S, W>> {
  using Real = cpu::SHOAL_ISA::Pack<S, W>;
  using Scalar = S;
  using Index = cpu::SHOAL_ISA::Pack<typename Format<S>::Bits, W>;

  static Index exponent_field(Real x) {
    const auto bits = __builtin_bit_cast(Unsigned, x.lanes) >> Format<S>::kFractionBits;
    return __builtin_bit_cast(Index, bits & (2 * Format<S>::kBias + 1));
  }
  static Real from_exponent_field(Index field) {
    return __builtin_bit_cast(Real, __builtin_bit_cast(Unsigned, field)
                                        << Format<S>::kFractionBits);
  }
  static Real from_index(Index index) {
    return Real::generate([index](int lane) { return index[lane]; });
  }

 private:
  using Unsigned = cpu::SHOAL_ISA::Native<std::make_unsigned_t<typename Format<S>::Bits>, W>;
};
