// Puts a kernel's arrays at given places in one allocation, as XLA's fused slices do.
#pragma once

#include <algorithm>

#include "native/array_files.h"
#include "runtime/staging.h"

namespace shoal::emulator {

class Arena {
 public:
  // `places` has a word for each array: "-" to leave it alone, or "r" or "w", for an operand or a
  // result, and then its offset in bytes.
  Arena(testing::ArrayFiles& files, std::span<const std::string> places) {
    std::size_t size = 0;
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (places[i] == "-") continue;
      const Array& array = arrays_.emplace_back(
          Array{i, files.array(i), std::stoul(places[i].substr(1)), places[i][0] == 'w'});
      size = std::max(size, array.offset + array.file.size());
    }
    memory_.resize(size);
    for (const Array& array : arrays_) {
      if (!array.is_result) std::ranges::copy(array.file, &memory_[array.offset]);
    }
  }

  // Calls `launch` with `pointers` moved into the arena, and staged as a handler stages them.
  template <class Launch>
  void run(testing::ArrayFiles::Pointers pointers, bool stages, Launch launch) {
    std::vector<Buffer> buffers;
    buffers.reserve(arrays_.size());
    for (const Array& array : arrays_) {
      buffers.push_back({&memory_[array.offset], std::ssize(array.file), array.is_result});
    }
    const Staging staging = stages ? *Staging::plan(buffers) : Staging();
    std::vector<char> scratch(static_cast<std::size_t>(staging.bytes()));
    const Staging::Transfers transfers = staging.redirect(buffers, scratch.data());
    for (std::size_t i = 0; i < arrays_.size(); ++i) pointers[arrays_[i].index] = buffers[i].data;

    copy_all(transfers.before);
    launch(pointers);
    copy_all(transfers.after);
    for (const Array& array : arrays_) {
      if (!array.is_result) continue;
      std::copy_n(&memory_[array.offset], array.file.size(), array.file.begin());
    }
  }

 private:
  struct Array {
    std::size_t index;
    std::span<char> file;
    std::size_t offset;
    bool is_result;
  };

  static void copy_all(std::span<const launch::Copy> copies) {
    constexpr int kThreads = 7;
    for (const launch::Copy& copy : copies) {
      for (int i = 0; i < kThreads; ++i) launch::run_copies({{copy}}, i, kThreads);
    }
  }

  std::vector<Array> arrays_;
  std::vector<char> memory_;
};

}  // namespace shoal::emulator
