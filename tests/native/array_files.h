// A kernel's arrays, as tests/support/file_backend.py passes them: the operands, the results
// and the workspace. Each is a file, or "-" for none.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <vector>

#include "shoal/launch/arguments.h"

namespace shoal::testing {

class ArrayFiles {
 public:
  static constexpr std::size_t kCount = launch::kMostOperands + launch::kMostResults + 1;
  using Pointers = std::array<void*, kCount>;

  // Each allocation has exactly its file's size, so that AddressSanitizer sees any overrun.
  explicit ArrayFiles(std::span<const std::string> paths) : paths_(paths), arrays_(kCount) {
    for (std::size_t i = 0; i < kCount; ++i) {
      if (paths[i] == "-") continue;
      arrays_[i].resize(std::filesystem::file_size(paths[i]));
      std::ifstream(paths[i]).read(arrays_[i].data(), std::ssize(arrays_[i]));
    }
  }

  std::span<char> array(std::size_t index) { return arrays_[index]; }

  Pointers pointers() {
    Pointers pointers{};
    std::ranges::transform(arrays_, pointers.begin(), [](auto& array) { return array.data(); });
    return pointers;
  }

  static launch::Arguments arguments(const Pointers& arrays, Int64 batch, Int64 columns,
                                     Int64 slices) {
    launch::Arguments arguments{{}, {}, arrays.back(), batch, columns, slices};
    std::copy_n(arrays.begin(), launch::kMostOperands, arguments.operands);
    std::copy_n(arrays.begin() + launch::kMostOperands, launch::kMostResults, arguments.results);
    return arguments;
  }

  void write_back() const {
    for (std::size_t i = 0; i < kCount; ++i) {
      if (arrays_[i].empty()) continue;
      std::ofstream(paths_[i]).write(arrays_[i].data(), std::ssize(arrays_[i]));
    }
  }

 private:
  std::span<const std::string> paths_;
  std::vector<std::vector<char>> arrays_;
};

}  // namespace shoal::testing
