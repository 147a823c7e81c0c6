#include "linalg/gpu/source.h"

#include <algorithm>

namespace shoal::linalg {
namespace {

std::string capitalised(std::string_view word) {
  return concatenate(static_cast<char>(word[0] - 'a' + 'A'), word.substr(1));
}

// The compiler does not know of dynamic shared memory, and would save registers for the sake of
// blocks that do not fit.
std::string launch_bounds(const gpu::Device& device, BlockSize block) {
  constexpr int kUsualOverheadBytes = 2048;
  const int blocks = std::max(device.shared_bytes / (block.shared_bytes + kUsualOverheadBytes), 1);
  if (blocks * block.threads > kThreadsWithAmpleRegisters) return concatenate(block.threads);
  return concatenate(block.threads, ", ", blocks);
}

}  // namespace

std::string spell(Options options) {
  const auto [transpose, triangle, diagonal, uplo, layout, extent] = options;
  const auto member = [](std::string_view type, auto value) {
    return concatenate(type, "{", static_cast<int>(value), "}");
  };
  return concatenate("Options{", member("Transpose", transpose), ", ", member("Triangle", triangle),
                     ", ", member("Diagonal", diagonal), ", ", member("Uplo", uplo), ", ",
                     member("Layout", layout), ", ", member("Extent", extent), "}");
}

std::string kernel_class(const Problem& problem, std::string_view scope) {
  return concatenate("launch::", capitalised(scope), capitalised(info(problem.operation).header));
}

gpu::KernelSource kernel_source(const Problem& problem, std::string_view scope,
                                const gpu::Device& device, BlockSize block, std::string_view body) {
  const OperationInfo& operation = info(problem.operation);
  std::string name =
      concatenate("shoal_", operation.name, "_", info(problem.type).name, "_", problem.n);
  // clang-format off
  std::string text = concatenate(
      "#include \"shoal/launch/", scope, "_", operation.header, ".h\"\n"
      "static_assert(shoal::wave::kWidth == ", device.wave_width, ");\n"
      "SHOAL_KERNEL(", launch_bounds(device, block), ") ", name, "(const shoal::launch::Arguments args) {\n"
      "  using namespace shoal;\n", body, "}\n");
  // clang-format on
  return {.name = std::move(name),
          .text = std::move(text),
          .shared_bytes = static_cast<unsigned>(block.shared_bytes)};
}

}  // namespace shoal::linalg
