// A kernel's arrays, as tests/support/file_backend.py passes them: one file each, or "-" for none.
#pragma once

#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <vector>

#include "shoal/kernels/arguments.h"

namespace shoal::testing {

class ArrayFiles {
 public:
  static constexpr std::size_t kCount = 10;

  // Each allocation has exactly its file's size, so that AddressSanitizer sees any overrun.
  explicit ArrayFiles(std::span<const std::string> paths) : paths_(paths), arrays_(kCount) {
    for (std::size_t i = 0; i < kCount; ++i) {
      if (paths[i] == "-") continue;
      arrays_[i].resize(std::filesystem::file_size(paths[i]));
      std::ifstream(paths[i]).read(arrays_[i].data(), std::ssize(arrays_[i]));
    }
  }

  kernels::Arguments arguments(Int64 batch, Int64 columns, Int64 slices) {
    return {.a = arrays_[0].data(),
            .pivots = reinterpret_cast<int*>(arrays_[1].data()),
            .b = arrays_[2].data(),
            .result = arrays_[3].data(),
            .result_pivots = reinterpret_cast<int*>(arrays_[4].data()),
            .result_real = arrays_[5].data(),
            .status = reinterpret_cast<int*>(arrays_[6].data()),
            .batch = batch,
            .columns = columns,
            .slices = slices,
            .workspace = arrays_[7].data(),
            .taus = arrays_[8].data(),
            .second_result = arrays_[9].data()};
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
