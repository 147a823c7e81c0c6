// Usage: emulator LIBRARY KERNEL BLOCKS THREADS SHARED_BYTES BATCH COLUMNS SLICES FILE...
//
// The files are the arrays of kernels::Arguments in order, with "-" for one that is absent. Each is
// read into an allocation of exactly its size, and written back after the run.
#include <dlfcn.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include "shoal/kernels/arguments.h"
#include "wave.h"

namespace {

constexpr std::size_t kFirstFile = 9;
constexpr std::size_t kFileCount = 10;

std::vector<char> read_file(const std::string& path) {
  if (path == "-") return {};
  std::vector<char> bytes(std::filesystem::file_size(path));
  std::ifstream(path).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test, with its message.
int main(int count, char** values) {
  using shoal::kernels::Arguments;
  const std::vector<std::string> words(values, values + count);
  if (words.size() != kFirstFile + kFileCount) return 2;
  void* library = dlopen(words[1].c_str(), RTLD_NOW);
  void* symbol = library == nullptr ? nullptr : dlsym(library, words[2].c_str());
  if (symbol == nullptr) {
    std::cerr << dlerror() << "\n";
    return 2;
  }

  std::vector<std::vector<char>> arrays(kFileCount);
  for (std::size_t i = 0; i < kFileCount; ++i) arrays[i] = read_file(words[kFirstFile + i]);
  const Arguments arguments{.a = arrays[0].data(),
                            .pivots = reinterpret_cast<int*>(arrays[1].data()),
                            .b = arrays[2].data(),
                            .result = arrays[3].data(),
                            .result_pivots = reinterpret_cast<int*>(arrays[4].data()),
                            .result_real = arrays[5].data(),
                            .status = reinterpret_cast<int*>(arrays[6].data()),
                            .batch = std::stoll(words[6]),
                            .columns = std::stoll(words[7]),
                            .slices = std::stoll(words[8]),
                            .workspace = arrays[7].data(),
                            .taus = arrays[8].data(),
                            .second_result = arrays[9].data()};
  auto* kernel = reinterpret_cast<void (*)(Arguments)>(symbol);
  const shoal::emulator::Grid grid{.blocks = std::stoll(words[3]),
                                   .threads = std::stoi(words[4]),
                                   .dynamic_bytes = std::stoi(words[5])};
  run_grid(grid, [&] { kernel(arguments); });

  for (std::size_t i = 0; i < kFileCount; ++i) {
    if (arrays[i].empty()) continue;
    std::ofstream(words[kFirstFile + i]).write(arrays[i].data(), std::ssize(arrays[i]));
  }
  return 0;
}
