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

}  // namespace

std::array<Int64, 2> Problem::core_extents(Item item) const {
  const int rank = std::min(rows(), n);
  const bool is_full = options.extent == Extent::kFull;
  switch (item) {
    case Item::kMatrix:
      return {rows(), n};
    case Item::kColumns:
      if (options.layout == Layout::kRows) return {columns, rows()};
      return {rows(), columns};
    case Item::kLeftVectors:
      return {rows(), is_full ? rows() : rank};
    case Item::kRightVectors:
      return {is_full ? n : rank, n};
    case Item::kTriangle:
      return {is_full ? rows() : rank, n};
    default:
      return {rank, 0};
  }
}

team::Job job_of(const Problem& problem) {
  using enum Operation;
  const Operation operation = problem.operation;
  team::Job job{.method = team::Method::kQr,
                .m = problem.rows(),
                .n = problem.n,
                .has_vectors = operation == kQr || operation == kEigh || operation == kSvd,
                .options = problem.options};
  if (operation == kEigh || operation == kEigvalsh) job.method = team::Method::kEigh;
  if (operation == kSvd || operation == kSvdvals) job.method = team::Method::kSvd;
  if (operation == kApplyReflectors) {
    job.method = team::Method::kApplyReflectors;
    job.rhs_block = static_cast<int>(std::min<Int64>(problem.columns, team::kWidestRhsBlock));
  }
  return job;
}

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
  if (!is_complex(type)) {
    options.transpose = is_transposed(options.transpose) ? Transpose::kPlain : Transpose::kNone;
  }
  return options;
}

}  // namespace shoal::linalg
