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

constexpr std::array<Attribute, 7> kAttributes = {{
    {"trans", 3, set<&Options::transpose>},
    {"upper", 1, set<&Options::triangle>},
    {"unit_diagonal", 1, set<&Options::diagonal>},
    {"source", 2, set<&Options::uplo>},
    {"by_rows", 1, set<&Options::layout>},
    {"full", 1, set<&Options::extent>},
    {"adjoint", 1, set<&Options::transpose>},
}};

constexpr bool has_known_attributes(OperationInfo row) {
  return std::ranges::all_of(row.attributes, [](std::string_view name) {
    return name.empty() || std::ranges::count(kAttributes, name, &Attribute::name) == 1;
  });
}
static_assert(std::ranges::all_of(kOperations, has_known_attributes));

team::Method method_of(Routine routine) {
  switch (routine) {
    case Routine::kUnmqr:
      return team::Method::kApplyReflectors;
    case Routine::kHeev:
      return team::Method::kEigh;
    case Routine::kGesvd:
      return team::Method::kSvd;
    case Routine::kGeqrf:
    // No team runs the rest.
    case Routine::kGetrf:
    case Routine::kPotrf:
    case Routine::kTrsm:
    case Routine::kLaswp:
      break;
  }
  return team::Method::kQr;
}

}  // namespace

Int64 Problem::size_of(char letter) const {
  const bool is_full = options.extent == Extent::kFull;
  if (letter == 'k') return columns;
  if (letter == 'm' || (letter == 'p' && is_full)) return rows();
  if (letter == 'n' || (letter == 'q' && is_full)) return n;
  return std::min(rows(), n);
}

ArrayType Problem::as_stored(ArrayType array) const {
  if (options.layout == Layout::kRows && array.has('k')) std::ranges::reverse(array.letters);
  return array;
}

team::Job job_of(const Problem& problem) {
  const OperationInfo& row = info(problem.operation);
  const Int64 rhs_block = std::min<Int64>(problem.columns, team::kWidestRhsBlock);
  return {.method = method_of(row.routine),
          .m = problem.rows(),
          .n = problem.n,
          .has_vectors = row.forms_vectors,
          .options = problem.options,
          .rhs_block = row.has_columns() ? static_cast<int>(rhs_block) : 0};
}

Result<Options> read_options(Operation operation, Type type, const Attributes& attributes) {
  Options options;
  for (const std::string_view name : info(operation).attributes) {
    if (name.empty()) break;
    const Attribute& attribute = *find_by_name(kAttributes, name);
    const std::optional<int> value = attributes(name);
    if (!value || *value < 0 || *value > attribute.largest) {
      return error("needs an int32 attribute \"", name, "\" from 0 to ", attribute.largest);
    }
    attribute.set(options, *value);
  }
  // Conjugating a real matrix needs no kernel of its own.
  if (!is_complex(type)) {
    options.transpose = is_transposed(options.transpose) ? Transpose::kPlain : Transpose::kNone;
  }
  return options;
}

}  // namespace shoal::linalg
