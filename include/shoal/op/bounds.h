// For `shoal.check`: finds a kernel's accesses outside its arrays, on a CPU.
//
// The compiler's -fsanitize=bounds tests each subscript of a C array, and calls the handler below.
// It cannot follow a pointer. So each array is also copied between margins of NaN, which a write
// changes and a read brings into the results.
#pragma once

#include <algorithm>
#include <csetjmp>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace shoal::op::bounds {

// As the sanitizer lays them out.
struct Type {
  std::uint16_t kind;
  std::uint16_t info;  // of an integer: the log of its bits, and then a bit for its sign
  char name[1];
};
struct Site {
  const char* file;
  std::uint32_t line;
  std::uint32_t column;
  const Type* array;
  const Type* index;
};

// The compiler takes the handler not to throw.
inline thread_local std::jmp_buf escape;
inline thread_local std::string fault;

template <class Item>
class Guarded {
 public:
  // What is not copied starts as NaN.
  Guarded(Item* item, const char* name, bool is_copied)
      : item_(item), name_(name), bytes_(2 * kMargin + sizeof(Item), kPoison) {
    if (is_copied) std::memcpy(&bytes_[kMargin], item, sizeof(Item));
  }

  Item& get() { return *reinterpret_cast<Item*>(&bytes_[kMargin]); }

  void finish() {
    const auto is_whole = [](auto margin) {
      return std::count(margin, margin + kMargin, kPoison) == kMargin;
    };
    if (!is_whole(bytes_.begin()) || !is_whole(bytes_.end() - kMargin)) {
      throw std::out_of_range(std::string("out of bounds: it writes outside ") + name_);
    }
    if constexpr (!std::is_const_v<Item>) std::memcpy(item_, &get(), sizeof(Item));
  }

 private:
  static constexpr std::ptrdiff_t kMargin = 4096;
  static constexpr unsigned char kPoison = 0xff;

  Item* item_;
  const char* name_;
  std::vector<unsigned char> bytes_;
};

// A sum tests its own subscripts.
template <class Value>
struct Unguarded {
  Value value;
  Value& get() { return value; }
  void finish() {}
};

[[gnu::noinline]] bool completes(auto function) {
  if (setjmp(escape) != 0) return false;  // NOLINT(*-setjmp-longjmp)
  function();
  return true;
}

void run(auto function, auto&&... arrays) {
  if (!completes([&] { function(arrays.get()...); })) throw std::out_of_range(fault);
  (arrays.finish(), ...);
}

}  // namespace shoal::op::bounds

// NOLINTBEGIN: the compiler fixes its name and its parameters.
extern "C" [[gnu::visibility("hidden")]] void __ubsan_handle_out_of_bounds(void* data,
                                                                           void* value) {
  using namespace shoal::op::bounds;
  const Site& site = *static_cast<const Site*>(data);
  const int unused = std::max(64 - (1 << (site.index->info >> 1)), 0);
  auto index = reinterpret_cast<std::int64_t>(value);
  if ((site.index->info & 1) != 0) index = index << unused >> unused;
  fault = "out of bounds: it uses index " + std::to_string(index) + " of " + site.array->name +
          " at " + site.file + ":" + std::to_string(site.line);
  std::longjmp(escape, 1);
}
// NOLINTEND
