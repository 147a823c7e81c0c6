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

constexpr std::array<Attribute, 5> kAttributes = {{
    {"trans", 3, set<&Options::transpose>},
    {"upper", 1, set<&Options::triangle>},
    {"unit_diagonal", 1, set<&Options::diagonal>},
    {"source", 2, set<&Options::source>},
    {"by_rows", 1, set<&Options::layout>},
}};

}  // namespace

Result<Options> read_options(Operation operation, Type type, const Attributes& attributes) {
  Options options;
  for (const std::string_view name : info(operation).attributes) {
    if (name.empty()) break;
    const Attribute& attribute = *std::ranges::find(kAttributes, name, &Attribute::name);
    const std::optional<int> value = attributes(name);
    if (!value || *value < 0 || *value > attribute.largest) {
      return error("needs an int32 attribute \"", name, "\" from 0 to ", attribute.largest);
    }
    attribute.set(options, *value);
  }
  // Conjugating a real matrix needs no kernel of its own.
  if (info(type).real == type) {
    options.transpose = is_transposed(options.transpose) ? Transpose::kPlain : Transpose::kNone;
  }
  return options;
}

}  // namespace shoal::linalg
