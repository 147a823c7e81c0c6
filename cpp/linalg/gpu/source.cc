#include "linalg/gpu/source.h"

#include <algorithm>
#include <vector>

namespace shoal::linalg {
namespace {

struct Array {
  ArrayType type;
  std::string element;
  std::string pointer;
};

// The operands, and then the results.
std::vector<Array> arrays_of(const Problem& problem) {
  std::vector<Array> arrays;
  const auto add = [&](std::span<const ArrayType> types, const char* qualifier,
                       const char* member) {
    for (std::size_t i = 0; i < types.size(); ++i) {
      const std::optional<Type> type = type_of(types[i].element, problem.type);
      arrays.push_back({types[i], concatenate(qualifier, type ? info(*type).spelling : "int"),
                        concatenate("args.", member, "[", i, "]")});
    }
  };
  add(info(problem.operation).signature.operands(), "const ", "operands");
  add(info(problem.operation).signature.results(), "", "results");
  return arrays;
}

std::string function_of(const Problem& problem) {
  std::string name;
  bool starts_word = true;
  for (const char letter : info(problem.operation).name) {
    if (letter != '_') name += starts_word ? static_cast<char>(letter - 'a' + 'A') : letter;
    starts_word = letter == '_';
  }
  return "operations::" + name;
}

// The compiler does not know of dynamic shared memory, and would save registers for the sake of
// blocks that do not fit.
std::string launch_bounds(const gpu::Device& device, BlockSize block) {
  if (block.residents > 0) return concatenate(block.threads, ", ", block.residents);
  constexpr int kUsualOverheadBytes = 2048;
  const int blocks = std::max(device.shared_bytes / (block.shared_bytes + kUsualOverheadBytes), 1);
  if (blocks * block.threads > kThreadsWithAmpleRegisters) return concatenate(block.threads);
  return concatenate(block.threads, ", ", blocks);
}

std::string spell_options(Options options) {
  const auto [transpose, triangle, diagonal, uplo, layout, extent, left, right, subdiagonals] =
      options;
  const auto member = [](std::string_view type, auto value) {
    return concatenate(type, "{", static_cast<int>(value), "}");
  };
  return concatenate("Options{", member("Transpose", transpose), ", ", member("Triangle", triangle),
                     ", ", member("Diagonal", diagonal), ", ", member("Uplo", uplo), ", ",
                     member("Layout", layout), ", ", member("Extent", extent), ", ",
                     member("Transpose", left), ", ", member("Transpose", right), ", ",
                     int{subdiagonals}, "}");
}

std::string spell_spec(const Problem& problem, Int64 columns) {
  return concatenate("{", problem.rows(), ", ", problem.n, ", ", columns, ", ",
                     spell_options(problem.options), ", ", problem.spec().segment, "}");
}

gpu::KernelSource kernel_source(const Problem& problem, const gpu::Device& device, BlockSize block,
                                std::string_view launch_header, const Driver& driver) {
  const OperationInfo& row = info(problem.operation);
  std::string name = concatenate("shoal_", row.name, "_", info(problem.type).name, "_", problem.n);
  // clang-format off
  std::string text = concatenate(
      "#include \"shoal/launch/", launch_header, ".h\"\n"
      "#include \"shoal/", driver.header, ".h\"\n"
      "#include \"shoal/operations/", row.header, ".h\"\n"
      "static_assert(shoal::wave::kWidth == ", device.wave_width, ");\n"
      "SHOAL_KERNEL(", launch_bounds(device, block), ") ", name, "(const shoal::launch::Arguments args) {\n"
      "  using namespace shoal;\n"
      "  using Function = ", function_of(problem), ";\n"
      "  using T = ", arrays_of(problem).front().element.substr(sizeof("const")), ";\n"
      "  constexpr Spec kSpec", spell_spec(problem, driver.columns), ";\n"
      "  ", driver.call, "}\n");
  // clang-format on
  return {.name = std::move(name),
          .text = std::move(text),
          .shared_bytes = static_cast<unsigned>(block.shared_bytes)};
}

}  // namespace

std::string spell_operation(const Problem& problem) {
  const int k = problem.spec().k;
  const bool is_for_solver = !info(problem.operation).is_for_teams;
  const int columns = is_for_solver && k < problem.columns ? Spec::kAny : k;
  return concatenate(function_of(problem), ", Spec", spell_spec(problem, columns));
}

gpu::KernelSource cooperative_source(const Problem& problem, const gpu::Device& device,
                                     BlockSize block, const Driver& driver) {
  std::string views;
  for (const auto& [type, element, pointer] : arrays_of(problem)) {
    const auto [rows, columns] = problem.extents(type);
    if (type.element == Element::kStatus) {
      views += concatenate(",\n        task.status(", pointer, ")");
    } else if (type.has('k') && driver.columns != problem.columns) {
      views += concatenate(",\n        task.template sides<", element, ">(", pointer, ", ",
                           problem.size_of(type.letters[0]), ", kSpec.options.layout)");
    } else {
      views += concatenate(",\n        task.template view<", element, ">(", pointer, ", ", rows,
                           ", ", columns, ")");
    }
  }
  // clang-format off
  const std::string call = concatenate(
      "launch::", driver.call, "(args, [&](auto scope, auto task) SHOAL_INLINE_LAMBDA {\n"
      "    Function::run(scope", views, ");\n"
      "  });\n");
  // clang-format on
  return kernel_source(problem, device, block, "cooperative",
                       {driver.header, call, driver.columns});
}

gpu::KernelSource thread_source(const Problem& problem, const gpu::Device& device, int waves) {
  const std::vector<Array> arrays = arrays_of(problem);
  const auto operands =
      std::span(arrays).first(info(problem.operation).signature.operands().size());
  std::string loaders;
  for (const Array& array : arrays) {
    const auto [rows, columns] = problem.extents(array.type);
    const std::string item = array.type.rank == 0
                                 ? array.element
                                 : concatenate(array.element, "[", rows, "][", columns, "]");
    // A result takes the place of the operand that is like it.
    const auto slot = std::ranges::find(operands, array.type, &Array::type) - operands.begin();
    std::string loader = concatenate("StagedLoader<", item, ", Own, ", slot, ">");
    if (array.type.rank == 0) loader = concatenate("PackedLoader<", item, ", Own>");
    if (array.type.element == Element::kStatus) loader = "OptionalLoader<int, Own>";
    loaders += concatenate(",\n      launch::", loader, "(launch::batch_of<", item, ">(",
                           array.pointer, ", args.batch), own)");
  }
  // clang-format off
  const std::string call = concatenate(
      "using Own = launch::ThreadItems<1, ", waves, ">;\n"
      "  const Own own(args.batch);\n"
      "  if (own.wave_count() <= 0) return;\n"
      "  launch::run_items(own, [&](auto&... items) SHOAL_INLINE_LAMBDA {\n"
      "    using Solver = thread::Solver<T, Fixed<kSpec.n>, kSpec.k>;\n"
      "    typename Solver::Scratch scratch;\n"
      "    Function::run(Solver({}, kSpec.options, scratch), view_of(items)...);\n"
      "  }", loaders, ");\n");
  // clang-format on
  return kernel_source(problem, device, {waves * device.wave_width}, "thread",
                       {"linalg/solver/thread", call, problem.spec().k});
}

}  // namespace shoal::linalg
