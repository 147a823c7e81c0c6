// The working memory of one thread, which does not grow with the batch.
#pragma once

#include <cstddef>
#include <new>

#include "linalg/cpu/blocked/views.h"

namespace shoal::cpu::SHOAL_ISA::blocked {

struct Extents {
  int rows = 0;
  int columns = 0;
};

// Scratch for `kCount` matrices.
template <class T, int kCount>
class Workspace {
  using S = ScalarOf<T>;
  static constexpr std::align_val_t kAlignment{kCacheLineBytes};
  // Allocating would take as long as solving a small system.
  static constexpr Int64 kStackLength = 32768 / sizeof(S);

 public:
  explicit Workspace(const Extents (&extents)[kCount]) {
    Int64 length = 0;
    for (const Extents each : extents) length += length_of(each);
    data_ = length <= kStackLength ? stack_ : new (kAlignment, std::nothrow) S[length];
    if (data_ == nullptr) return;
    S* next = data_;
    for (int i = 0; i < kCount; ++i) {
      matrices_[i] = lay_out(extents[i], next);
      next += length_of(extents[i]);
    }
  }

  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() {
    if (data_ != stack_) ::operator delete[](data_, kAlignment);
  }

  bool is_allocated() const { return data_ != nullptr; }
  Rows<T> operator[](int i) const { return matrices_[i]; }

 private:
  // Rows an even number of vectors apart would compete for a few of the cache's sets.
  static Rows<T> lay_out(Extents extents, S* data) {
    const int part = round_up_to_vectors<T>(extents.columns);
    return {
        .data = data, .row = (kIsComplex<T> ? 2 * part : part) | kFullWidth<T>, .imaginary = part};
  }

  static Int64 length_of(Extents extents) {
    return round_up_to_vectors<T>(extents.rows) * lay_out(extents, nullptr).row;
  }

  S* data_;
  Rows<T> matrices_[kCount] = {};
  alignas(kCacheLineBytes) S stack_[kStackLength];
};

}  // namespace shoal::cpu::SHOAL_ISA::blocked
