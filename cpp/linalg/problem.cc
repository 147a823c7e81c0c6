#include "linalg/problem.h"

#include <algorithm>

namespace shoal::linalg {
namespace {

struct Attribute {
  std::string_view name;
  int largest;
  void (*set)(Options& options, int value);
};

template <auto kMember>
void set(Options& options, int value) {
  options.*kMember = static_cast<std::remove_reference_t<decltype(options.*kMember)>>(value);
}

constexpr std::array<Attribute, 10> kAttributes = {{
    {"trans", 3, set<&Options::transpose>},
    {"upper", 1, set<&Options::triangle>},
    {"unit_diagonal", 1, set<&Options::diagonal>},
    {"source", 2, set<&Options::uplo>},
    {"by_rows", 1, set<&Options::layout>},
    {"full", 1, set<&Options::extent>},
    {"adjoint", 1, set<&Options::transpose>},
    {"transpose_a", 1, set<&Options::left>},
    {"transpose_b", 1, set<&Options::right>},
    {"subdiagonals", team::kMostDiagonals - 1, set<&Options::subdiagonals>},
}};

constexpr bool has_known_attributes(OperationInfo row) {
  return std::ranges::all_of(row.attributes, [](std::string_view name) {
    return name.empty() || std::ranges::count(kAttributes, name, &Attribute::name) == 1;
  });
}
static_assert(std::ranges::all_of(kOperations, has_known_attributes));

}  // namespace

Result<Options> read_options(const Problem& problem, const Attributes& attributes) {
  Options options;
  for (const std::string_view name : info(problem.operation).attributes) {
    if (name.empty()) break;
    const Attribute& attribute = *find_by_name(kAttributes, name);
    const std::optional<int> value = attributes(name);
    if (!value || *value < 0 || *value > attribute.largest) {
      return error("needs an int32 attribute \"", name, "\" from 0 to ", attribute.largest);
    }
    attribute.set(options, *value);
  }
  if (options.subdiagonals >= problem.rows())
    return error("needs fewer subdiagonals than its ", problem.rows(), " diagonals");
  // Conjugating a real matrix needs no kernel of its own.
  if (!is_complex(problem.type)) {
    options.transpose = is_transposed(options.transpose) ? Transpose::kPlain : Transpose::kNone;
  }
  return options;
}

}  // namespace shoal::linalg
