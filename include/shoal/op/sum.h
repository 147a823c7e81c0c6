// A result that is summed over the batch. A kernel can only add to it.
//
// A sum has several replicas in memory, which XLA zeroes before the call and adds up after it. They
// keep threads apart, and keep any one of them from taking so many terms that it rounds badly.
#pragma once

#include "shoal/batch.h"
#include "shoal/core/prelude.h"
#include "shoal/op/arrays.h"

namespace shoal {

namespace op {

template <class T>
struct Accumulator {
  using Type = T;
};
template <class Encoding>
struct Accumulator<Narrow<Encoding>> {
  using Type = float;
};

// On a CPU, a replica belongs to one thread at a time.
template <class T>
SHOAL_INLINE void add_to(T& total, T term) {
#ifndef SHOAL_ON_GPU
  total += term;
#else
  if constexpr (sizeof(T) == 8 && !kIsSame<T, double>) {
    using Word = unsigned long long;
    atomicAdd(reinterpret_cast<Word*>(&total), static_cast<Word>(term));
  } else {
    atomicAdd(&total, term);
  }
#endif
}

template <class R>
SHOAL_INLINE void add_to(Complex<R>& total, Complex<R> term) {
  op::add_to(total.re, term.re);
  op::add_to(total.im, term.im);
}

// Where the terms for some entries go.
template <class T>
struct Sink {
  using Term = typename Accumulator<T>::Type;

  Term* first;
  Int64 index;
  int stride;
  bool is_open;

  SHOAL_INLINE Sink after(Int64 entries, bool is_inside) const {
    return {first, index + entries, stride, is_open && is_inside};
  }
  SHOAL_INLINE void add(Term term) const {
    if (is_open) op::add_to(first[index * stride], term);
  }
};

// An item adds to replica `first + item % cycle` of `count`. `cycle` is a power of two.
struct Replicas {
  int count;
  int cycle;
  Int64 first;
  bool are_interleaved;  // Then threads that add to the same entry reach adjacent words.
};

}  // namespace op

template <class T>
class Sum {
  using Term = typename op::Sink<T>::Term;

 public:
  SHOAL_INLINE explicit Sum(op::Sink<T> sink) : sink_(sink) {}
  SHOAL_INLINE void operator+=(Term term) const { sink_.add(term); }
  SHOAL_INLINE void operator-=(Term term) const { sink_.add(-term); }

  Sum(const Sum&) = default;
  Sum& operator=(const Sum&) = delete;  // It would look like a store.

 private:
  op::Sink<T> sink_;
};

template <class Row, int N>
class Sum<Row[N]> {
 public:
  SHOAL_INLINE explicit Sum(op::Sink<op::EntryOf<Row>> sink) : sink_(sink) {}

  // What is added at an index outside the array is dropped.
  SHOAL_INLINE Sum<Row> operator[](Int64 index) const {
    const bool is_inside = 0 <= index && index < N;
    return Sum<Row>(sink_.after(is_inside ? index * op::Layers<Row>::kEntries : 0, is_inside));
  }

 private:
  op::Sink<op::EntryOf<Row>> sink_;
};

template <class Item>
class Batch<Sum<Item>> {
  using Sink = op::Sink<op::EntryOf<Item>>;

 public:
  // XLA pads a shard that is short. If `exists` is not null, it is false for those items.
  SHOAL_INLINE Batch(void* first, op::Geometry geometry, op::Replicas replicas, const void* exists)
      : first_(static_cast<typename Sink::Term*>(first)),
        geometry_(geometry),
        replicas_(replicas),
        exists_(static_cast<const bool*>(exists)) {}

  SHOAL_INLINE Int64 size() const { return geometry_.size; }

  SHOAL_INLINE Sum<Item> operator[](Int64 item) const {
    constexpr Int64 kEntries = op::Layers<Item>::kEntries;
    const Int64 replica = replicas_.first + (item & (replicas_.cycle - 1));
    const Int64 offset = geometry_.offset(item) * replicas_.count * kEntries +
                         (replicas_.are_interleaved ? replica : replica * kEntries);
    return Sum<Item>({first_ + offset, 0, replicas_.are_interleaved ? replicas_.count : 1,
                      exists_ == nullptr || exists_[item]});
  }

 private:
  typename Sink::Term* first_;
  op::Geometry geometry_;
  op::Replicas replicas_;
  const bool* exists_;
};

}  // namespace shoal
