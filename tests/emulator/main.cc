// Usage: emulator LIBRARY KERNEL BLOCKS THREADS SHARED_BYTES BATCH COLUMNS SLICES STAGES
//                 PLACE... FILE...
#include <dlfcn.h>

#include <iostream>

#include "arena.h"
#include "wave.h"

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test, with its message.
int main(int count, char** values) {
  using shoal::launch::Arguments;
  using shoal::testing::ArrayFiles;
  constexpr std::size_t kFirstPlace = 10;
  const std::vector<std::string> words(values, values + count);
  if (words.size() != kFirstPlace + 2 * ArrayFiles::kCount) return 2;
  void* library = dlopen(words[1].c_str(), RTLD_NOW);
  void* symbol = library == nullptr ? nullptr : dlsym(library, words[2].c_str());
  if (symbol == nullptr) {
    std::cerr << dlerror() << "\n";
    return 2;
  }

  ArrayFiles files{std::span(words).last(ArrayFiles::kCount)};
  shoal::emulator::Arena arena(files, std::span(words).subspan(kFirstPlace, ArrayFiles::kCount));
  auto* kernel = reinterpret_cast<void (*)(Arguments)>(symbol);
  const shoal::emulator::Grid grid{.blocks = std::stoll(words[3]),
                                   .threads = std::stoi(words[4]),
                                   .dynamic_bytes = std::stoi(words[5])};
  arena.run(files.pointers(), words[9] == "1", [&](const ArrayFiles::Pointers& arrays) {
    const Arguments arguments = ArrayFiles::arguments(arrays, std::stoll(words[6]),
                                                      std::stoll(words[7]), std::stoll(words[8]));
    run_grid(grid, [&] { kernel(arguments); });
  });
  files.write_back();
  return 0;
}
