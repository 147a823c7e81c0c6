// What lets one header serve a host compiler and a GPU's run-time compiler. The latter has no
// standard library, so no code that it sees includes one.
#pragma once

#if defined(__CUDACC__) || defined(__HIP__)
#define SHOAL_ON_GPU
#define SHOAL_INLINE __device__ __forceinline__
#define SHOAL_NO_INLINE __device__ __attribute__((noinline))
#define SHOAL_ONE_COPY SHOAL_INLINE
// Registers cannot be indexed at run time, so every loop over them is unrolled. Give such loops a
// counter: a long range-for is unrolled too late, and leaves its array in local memory.
#ifdef __HIP__
// To Clang, a plain `unroll` is satisfied by unrolling in part.
#define SHOAL_UNROLL _Pragma("clang loop unroll(full)")
// It would call a long lambda, and pass the arguments in memory.
#define SHOAL_INLINE_LAMBDA __attribute__((always_inline))
#else
#define SHOAL_UNROLL _Pragma("unroll")
#define SHOAL_INLINE_LAMBDA
#endif
#define SHOAL_UNROLL_TILE SHOAL_UNROLL
#define SHOAL_NO_UNROLL _Pragma("unroll 1")
// Overlaps the loads of a loop over memory, without making it slow to compile.
#define SHOAL_UNROLL_SOME _Pragma("unroll 4")
#define SHOAL_PRAGMA(...) _Pragma(#__VA_ARGS__)
#define SHOAL_UNROLL_BY(...) SHOAL_PRAGMA(unroll __VA_ARGS__)
#else
#define SHOAL_INLINE inline
#define SHOAL_INLINE_LAMBDA
#define SHOAL_NO_INLINE
// A CPU's kernels are built together, and share such a function. That shortens the build.
#define SHOAL_ONE_COPY __attribute__((flatten, noinline))
#define SHOAL_UNROLL
// For a short loop of a constant length, without which GCC keeps a tile's sums in memory.
#define SHOAL_UNROLL_TILE _Pragma("GCC unroll 8")
#define SHOAL_NO_UNROLL
#define SHOAL_UNROLL_SOME
#define SHOAL_UNROLL_BY(...)
#endif

namespace shoal {

using Int64 = long long;
static_assert(sizeof(int) == 4 && sizeof(Int64) == 8);

// A size known at compile time, usable wherever an algorithm takes an `int` size.
template <int N>
struct Fixed {
  // NOLINTNEXTLINE(misc-explicit-constructor)
  SHOAL_INLINE constexpr operator int() const { return N; }
};

// A part of some scratch memory that not every caller needs.
template <bool kIsNeeded, class Storage>
struct Optional : Storage {};
template <class Storage>
struct Optional<false, Storage> {};

// Calls `visit<first, count>()` for each panel of `kWidth` among N, or what is left for the last.
template <int N, int kWidth, int kFirst = 0, class Visit>
SHOAL_INLINE void for_each_panel(Visit visit) {
  constexpr int kCount = kFirst + kWidth < N ? kWidth : N - kFirst;
  visit.template operator()<kFirst, kCount>();
  if constexpr (kFirst + kCount < N) for_each_panel<N, kWidth, kFirst + kCount>(visit);
}

template <class To, class From>
SHOAL_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
#ifdef __CUDACC__
  memcpy(&to, &from, sizeof(To));
#else
  __builtin_memcpy(&to, &from, sizeof(To));
#endif
  return to;
}

}  // namespace shoal
