// Usage: cpu_kernel OPERATION TYPE ROWS N BATCH COLUMNS [ATTRIBUTE VALUE]... FILE...
//
// Runs one of the CPU's kernels without XLA or Python, so that it can be built for another
// processor.
#include <iostream>

#include "linalg/cpu/run.h"
#include "native/array_files.h"

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test, with its message.
int main(int count, char** values) {
  using namespace shoal::linalg;
  using shoal::testing::ArrayFiles;
  constexpr std::size_t kFirstAttribute = 7;
  const std::vector<std::string> words(values, values + count);
  if (words.size() < kFirstAttribute + ArrayFiles::kCount) return 2;
  const auto* operation = find_by_name(kOperations, words[1]);
  const auto* type = find_by_name(kTypes, words[2]);
  if (operation == nullptr || type == nullptr) return 2;

  Problem problem{.operation = operation->operation,
                  .type = type->type,
                  .n = std::stoi(words[4]),
                  .batch = std::stoll(words[5]),
                  .columns = std::stoll(words[6]),
                  .extra_rows = std::stoi(words[3]) - std::stoi(words[4])};
  problem.options = *read_options(problem, [&](std::string_view name) {
    const auto found = std::find(words.begin() + kFirstAttribute, words.end(), name);
    return std::optional(found == words.end() ? 0 : std::stoi(found[1]));
  });
  ArrayFiles files{std::span(words).last(ArrayFiles::kCount)};
  const shoal::Status ran = run_on_cpu(
      {}, problem, ArrayFiles::arguments(files.pointers(), problem.batch, problem.columns, 1));
  if (!ran) {
    std::cerr << ran.error().message << "\n";
    return 1;
  }
  files.write_back();
  return 0;
}
