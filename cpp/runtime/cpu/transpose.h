// Moves values between arrays, where a matrix is contiguous, and packs, where it is one lane.
//
// Shuffles are cheap only within 16-byte parts of a vector. So each part is loaded from a different
// lane's array, and then every part is transposed at once.
#pragma once

#include "runtime/cpu/pack.h"

namespace shoal::cpu::SHOAL_ISA {

template <class S>
constexpr int kPartLength = 16 / sizeof(S);

// Within each part, alternates runs of `kRun` values from the low or the high halves of a and b.
template <int kRun, bool kHigh, class S, int W>
Pack<S, W> interleave(Pack<S, W> a, Pack<S, W> b) {
  constexpr auto kSource = [](int lane) {
    constexpr int kPart = kPartLength<S>;
    const int run = lane % kPart / kRun;
    return run % 2 * W + lane / kPart * kPart + (kHigh ? kPart / 2 : 0) + run / 2 * kRun +
           lane % kRun;
  };
  return shuffle<kSource>(a, b);
}

template <class S, int W>
void transpose_parts(const Pack<S, W>* in, Pack<S, W>* out) {
  const Pack<S, W> low = interleave<1, false>(in[0], in[1]);
  const Pack<S, W> high = interleave<1, true>(in[0], in[1]);
  if constexpr (kPartLength<S> == 2) {
    out[0] = low;
    out[1] = high;
  } else {
    const Pack<S, W> next_low = interleave<1, false>(in[2], in[3]);
    const Pack<S, W> next_high = interleave<1, true>(in[2], in[3]);
    out[0] = interleave<2, false>(low, next_low);
    out[1] = interleave<2, true>(low, next_low);
    out[2] = interleave<2, false>(high, next_high);
    out[3] = interleave<2, true>(high, next_high);
  }
}

// A pack whose successive parts are `step` values apart in memory.
template <class S, int W>
Pack<S, W> load_parts(const S* source, Int64 step) {
  Pack<S, W> pack;
  if constexpr (W == kPartLength<S>) {
    pack = Pack<S, W>::load(source);
  } else {
    const auto low = load_parts<S, W / 2>(source, step);
    const auto high = load_parts<S, W / 2>(source + W / 2 / kPartLength<S> * step, step);
    [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
      pack.lanes = __builtin_shufflevector(low.lanes, high.lanes, kLane...);
    }(std::make_integer_sequence<int, W>());
  }
  return pack;
}

template <class S, int W>
void store_parts(Pack<S, W> pack, S* target, Int64 step) {
  if constexpr (W == kPartLength<S>) {
    pack.store(target);
  } else {
    using Half = Pack<S, W / 2>;
    [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
      store_parts(Half::of(__builtin_shufflevector(pack.lanes, pack.lanes, kLane...)), target,
                  step);
      store_parts(Half::of(__builtin_shufflevector(pack.lanes, pack.lanes, (W / 2 + kLane)...)),
                  target + W / 2 / kPartLength<S> * step, step);
    }(std::make_integer_sequence<int, W / 2>());
  }
}

// Covers [0, length) with whole parts, of which the last may overlap the one before.
template <class S, class Visit>
void for_each_part(int length, Visit visit) {
  int start = 0;
  for (; start + kPartLength<S> <= length; start += kPartLength<S>) visit(start);
  if (start < length) visit(length - kPartLength<S>);
}

// Lane l of packs[i] becomes source[l * stride + i], for each i below `length`.
template <class Stored, class S, int W>
void gather(const Stored* source, Int64 stride, int length, Pack<S, W>* packs) {
  if constexpr (W > 1 && std::is_same_v<Stored, S>) {
    constexpr int kPart = kPartLength<S>;
    if (length >= kPart) {
      for_each_part<S>(length, [&](int start) {
        Pack<S, W> parts[kPart];
        for (int lane = 0; lane < kPart; ++lane) {
          parts[lane] = load_parts<S, W>(source + lane * stride + start, kPart * stride);
        }
        transpose_parts(parts, packs + start);
      });
      return;
    }
  }
  for (int i = 0; i < length; ++i) {
    packs[i] = Pack<S, W>::generate([&](int lane) { return source[lane * stride + i]; });
  }
}

// The reverse of `gather`.
template <class Stored, class S, int W>
void scatter(const Pack<S, W>* packs, int length, Stored* target, Int64 stride) {
  if constexpr (W > 1 && std::is_same_v<Stored, S>) {
    constexpr int kPart = kPartLength<S>;
    if (length >= kPart) {
      for_each_part<S>(length, [&](int start) {
        Pack<S, W> parts[kPart];
        transpose_parts(packs + start, parts);
        for (int lane = 0; lane < kPart; ++lane) {
          store_parts(parts[lane], target + lane * stride + start, kPart * stride);
        }
      });
      return;
    }
  }
  for (int i = 0; i < length; ++i) {
    const Pack<S, W> pack = packs[i];
    for (int lane = 0; lane < W; ++lane)
      target[lane * stride + i] = static_cast<Stored>(pack[lane]);
  }
}

// A complex array is a real one of twice the length, in memory and in packs alike.
template <class S, int W>
void gather(const Complex<S>* source, Int64 stride, int length, Complex<Pack<S, W>>* packs) {
  gather(reinterpret_cast<const S*>(source), 2 * stride, 2 * length,
         reinterpret_cast<Pack<S, W>*>(packs));
}

template <class S, int W>
void scatter(const Complex<Pack<S, W>>* packs, int length, Complex<S>* target, Int64 stride) {
  scatter(reinterpret_cast<const Pack<S, W>*>(packs), 2 * length, reinterpret_cast<S*>(target),
          2 * stride);
}

// The next two are for the first `lanes` alone. The others are gathered as zero.

template <class T, class V>
void gather_some(const T* source, Int64 stride, int length, int lanes, V* packs) {
  using Real = RealOf<V>;
  if (lanes == Real::kLanes) return gather(source, stride, length, packs);
  constexpr int kParts = std::is_same_v<V, Real> ? 1 : 2;
  for (int i = 0; i < length * kParts; ++i) {
    Real pack(0);
    for (int lane = 0; lane < lanes; ++lane)
      pack.lanes[lane] = reinterpret_cast<const ScalarOf<T>*>(source + lane * stride)[i];
    reinterpret_cast<Real*>(packs)[i] = pack;
  }
}

template <class T, class V>
void scatter_some(const V* packs, int length, int lanes, T* target, Int64 stride) {
  using Real = RealOf<V>;
  if (lanes == Real::kLanes) return scatter(packs, length, target, stride);
  constexpr int kParts = std::is_same_v<V, Real> ? 1 : 2;
  for (int lane = 0; lane < lanes; ++lane) {
    auto* parts = reinterpret_cast<ScalarOf<T>*>(target + lane * stride);
    for (int i = 0; i < length * kParts; ++i)
      parts[i] = reinterpret_cast<const Real*>(packs)[i][lane];
  }
}

}  // namespace shoal::cpu::SHOAL_ISA
