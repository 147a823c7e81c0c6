// Moves values between arrays, where a matrix is contiguous, and packs, where it is one lane.
//
// Shuffles are cheap only within 16-byte segments of a vector. So each segment is loaded from a
// different lane's array, and then every segment is transposed at once.
#pragma once

#include "shoal/core/simd.h"

namespace shoal::cpu::SHOAL_ISA {

template <class S>
constexpr int kSegmentLength = 16 / sizeof(S);

// Within each segment, alternates chunks of `kChunk` values from the low or the high halves of a
// and b.
template <int kChunk, bool kHigh, class S, int W>
Pack<S, W> interleave(Pack<S, W> a, Pack<S, W> b) {
  constexpr auto kSource = [](int lane) {
    constexpr int kSegment = kSegmentLength<S>;
    const int chunk = lane % kSegment / kChunk;
    return chunk % 2 * W + lane / kSegment * kSegment + (kHigh ? kSegment / 2 : 0) +
           chunk / 2 * kChunk + lane % kChunk;
  };
  return shuffle<kSource>(a, b);
}

template <class S, int W>
void transpose_segments(const Pack<S, W>* in, Pack<S, W>* out) {
  const Pack<S, W> low = interleave<1, false>(in[0], in[1]);
  const Pack<S, W> high = interleave<1, true>(in[0], in[1]);
  if constexpr (kSegmentLength<S> == 2) {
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

// A pack whose successive segments are `step` values apart in memory.
template <class S, int W>
Pack<S, W> load_segments(const S* source, Int64 step) {
  Pack<S, W> pack;
  if constexpr (W == kSegmentLength<S>) {
    pack = Pack<S, W>::load(source);
  } else {
    const auto low = load_segments<S, W / 2>(source, step);
    const auto high = load_segments<S, W / 2>(source + W / 2 / kSegmentLength<S> * step, step);
    [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
      pack.lanes = __builtin_shufflevector(low.lanes, high.lanes, kLane...);
    }(std::make_integer_sequence<int, W>());
  }
  return pack;
}

template <class S, int W>
void store_segments(Pack<S, W> pack, S* target, Int64 step) {
  if constexpr (W == kSegmentLength<S>) {
    pack.store(target);
  } else {
    using Half = Pack<S, W / 2>;
    [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
      store_segments(Half::of(__builtin_shufflevector(pack.lanes, pack.lanes, kLane...)), target,
                     step);
      store_segments(Half::of(__builtin_shufflevector(pack.lanes, pack.lanes, (W / 2 + kLane)...)),
                     target + W / 2 / kSegmentLength<S> * step, step);
    }(std::make_integer_sequence<int, W / 2>());
  }
}

// Covers [start, length) with whole segments, of which the last may overlap the one before.
template <class S, class Visit>
void for_each_segment(int start, int length, Visit visit) {
  for (; start + kSegmentLength<S> <= length; start += kSegmentLength<S>) visit(start);
  if (start < length) visit(length - kSegmentLength<S>);
}

// Lane l of packs[i] becomes source[l * stride + i], for each i below `length`.
template <class Stored, class S, int W>
void gather(const Stored* source, Int64 stride, int length, Pack<S, W>* packs) {
  if constexpr (W >= kSegmentLength<S> && std::is_same_v<Stored, S>) {
    constexpr int kSegment = kSegmentLength<S>;
    if (length >= kSegment) {
      for_each_segment<S>(0, length, [&](int start) {
        Pack<S, W> segments[kSegment];
        for (int lane = 0; lane < kSegment; ++lane) {
          segments[lane] = load_segments<S, W>(source + lane * stride + start, kSegment * stride);
        }
        transpose_segments(segments, packs + start);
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
  if constexpr (W >= kSegmentLength<S> && std::is_same_v<Stored, S>) {
    constexpr int kSegment = kSegmentLength<S>;
    const auto move = [&]<int kCount>(int start) {
      Pack<S, W> segments[kCount][kSegment];
      for (int k = 0; k < kCount; ++k)
        transpose_segments(packs + start + k * kSegment, segments[k]);
      for (int lane = 0; lane < kSegment; ++lane) {
        for (int k = 0; k < kCount; ++k) {
          store_segments(segments[k][lane], target + lane * stride + start + k * kSegment,
                         kSegment * stride);
        }
      }
    };
    if (length >= kSegment) {
      // The lanes' lines may all fall in one set of the cache, so a few are finished at a time.
      int done = 0;
      for (; done + W <= length; done += W) move.template operator()<W / kSegment>(done);
      for_each_segment<S>(done, length, [&](int start) { move.template operator()<1>(start); });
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
