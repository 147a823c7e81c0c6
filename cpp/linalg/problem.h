// One call of a linear-algebra operation, apart from its data and its device.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <tuple>

#include "common/result.h"
#include "shoal/core/config.h"
#include "shoal/linalg/orthogonal/job.h"

namespace shoal::linalg {

constexpr int kLargestSize = 256;
// Up to here a square matrix fits in part of a GPU's wave, or in one lane of a CPU's vectors.
constexpr int kLargestSmallSize = 32;
// The shorter side of a matrix in QR, the eigenproblem and the SVD.
constexpr int kLargestOrthogonalSize = 128;

enum class Type : std::uint8_t { kFloat32, kFloat64, kComplex64, kComplex128 };

struct TypeInfo {
  Type type;
  std::string_view name;
  std::string_view spelling;  // in kernel source
  int bytes;
  Type real;
};

inline constexpr std::array<TypeInfo, 4> kTypes = {{
    {Type::kFloat32, "float32", "float", 4, Type::kFloat32},
    {Type::kFloat64, "float64", "double", 8, Type::kFloat64},
    {Type::kComplex64, "complex64", "Complex<float>", 8, Type::kFloat32},
    {Type::kComplex128, "complex128", "Complex<double>", 16, Type::kFloat64},
}};

// What an operand or a result holds for each item of the batch.
enum class Item : std::uint8_t {
  kAbsent,
  kMatrix,        // m x n
  kPivots,        // an int32 for each of the matrix's diagonal entries
  kTaus,          // an entry for each of those
  kValues,        // a real number for each of those
  kColumns,       // m x columns
  kLeftVectors,   // Q or U, thin or full
  kRightVectors,  // V^H, likewise
  kTriangle,      // R, with a row for each of Q's columns
  kScalar,
  kRealScalar,
  kStatus,  // one int32; after the other results, and the caller may leave it out
};

constexpr std::size_t core_rank(Item item) {
  using enum Item;
  if (item == kScalar || item == kRealScalar || item == kStatus) return 0;
  return item == kPivots || item == kTaus || item == kValues ? 1 : 2;
}

enum class Operation : std::uint8_t {
  kLuFactor,
  kLuSolve,
  kSolve,
  kInv,
  kAdjugate,
  kDet,
  kSlogdet,
  kPivotsToPermutation,
  kCholesky,
  kChoSolve,
  kSolvePos,
  kSolveTriangular,
  kQr,
  kQrTriangle,
  kQrReflectors,
  kApplyReflectors,
  kEigh,
  kEigvalsh,
  kSvd,
  kSvdvals,
};

struct OperationInfo {
  Operation operation;
  std::string_view name;
  std::string_view family;  // names the GPU kernel's header and class
  std::array<Item, 3> operands;
  std::array<Item, 3> results;
  std::array<std::string_view, 4> attributes;  // int32; each sets one of the Options

  constexpr bool has_columns() const { return results[0] == Item::kColumns; }
};

// clang-format off
inline constexpr auto kOperations = [] {
  using enum Item;
  using enum Operation;
  return std::to_array<OperationInfo>({
      {kLuFactor, "lu_factor", "lu", {kMatrix}, {kMatrix, kPivots, kStatus}, {}},
      {kLuSolve, "lu_solve", "lu", {kMatrix, kPivots, kColumns}, {kColumns}, {"trans"}},
      {kSolve, "solve", "lu", {kMatrix, kColumns}, {kColumns, kStatus}, {"trans"}},
      {kInv, "inv", "lu", {kMatrix}, {kMatrix, kStatus}, {}},
      {kAdjugate, "adjugate", "lu", {kMatrix}, {kMatrix}, {}},
      {kDet, "det", "lu", {kMatrix}, {kScalar}, {}},
      {kSlogdet, "slogdet", "lu", {kMatrix}, {kScalar, kRealScalar}, {}},
      {kPivotsToPermutation, "pivots_to_permutation", "lu", {kPivots}, {kPivots}, {}},
      {kCholesky, "cholesky", "cholesky", {kMatrix}, {kMatrix, kStatus}, {"source", "upper"}},
      {kChoSolve, "cho_solve", "cholesky", {kMatrix, kColumns}, {kColumns}, {"upper"}},
      {kSolvePos, "solve_pos", "cholesky", {kMatrix, kColumns}, {kColumns, kStatus}, {"source"}},
      {kSolveTriangular, "solve_triangular", "cholesky", {kMatrix, kColumns}, {kColumns},
       {"upper", "trans", "unit_diagonal", "by_rows"}},
      {kQr, "qr", "orthogonal", {kMatrix}, {kLeftVectors, kTriangle}, {"full"}},
      {kQrTriangle, "qr_triangle", "orthogonal", {kMatrix}, {kTriangle}, {}},
      {kQrReflectors, "qr_reflectors", "orthogonal", {kMatrix}, {kMatrix, kTaus}, {}},
      {kApplyReflectors, "apply_reflectors", "orthogonal", {kMatrix, kTaus, kColumns}, {kColumns},
       {"adjoint"}},
      {kEigh, "eigh", "orthogonal", {kMatrix}, {kValues, kMatrix}, {"source"}},
      {kEigvalsh, "eigvalsh", "orthogonal", {kMatrix}, {kValues}, {"source"}},
      {kSvd, "svd", "orthogonal", {kMatrix}, {kLeftVectors, kValues, kRightVectors}, {"full"}},
      {kSvdvals, "svdvals", "orthogonal", {kMatrix}, {kValues}, {}},
  });
}();
// clang-format on

// Both tables are in the order of their enumerations.
constexpr const TypeInfo& info(Type type) { return kTypes[static_cast<std::size_t>(type)]; }
constexpr const OperationInfo& info(Operation operation) {
  return kOperations[static_cast<std::size_t>(operation)];
}

constexpr bool factors_matrix(Operation operation) {
  using enum Operation;
  return operation != kLuSolve && operation != kChoSolve && operation != kSolveTriangular &&
         operation != kPivotsToPermutation;
}

constexpr bool is_complex(Type type) { return info(type).real != type; }

// The table lists that family last.
constexpr bool is_orthogonal(Operation operation) { return operation >= Operation::kQr; }

constexpr bool needs_square(Operation operation) {
  using enum Operation;
  if (is_orthogonal(operation)) return operation == kEigh || operation == kEigvalsh;
  return operation != kLuFactor;
}

// Of a square matrix, or of another's shorter side. Its longer may have kLargestSize.
constexpr int largest_size(Operation operation) {
  if (is_orthogonal(operation)) return kLargestOrthogonalSize;
  return operation == Operation::kAdjugate ? kLargestSmallSize : kLargestSize;
}

constexpr bool has_kernel(Operation operation, Int64 rows, Int64 columns) {
  const auto [shorter, longer] = std::minmax(rows, columns);
  return shorter >= 1 && shorter <= largest_size(operation) && longer <= kLargestSize &&
         (rows == columns || !needs_square(operation));
}

struct Problem {
  Operation operation = Operation::kLuFactor;
  Type type = Type::kFloat32;  // this too if the operation has no matrix
  int n = 1;
  Int64 batch = 0;
  Int64 columns = 1;
  Options options{};
  int extra_rows = 0;         // which may be negative
  Int64 workspace_bytes = 0;  // that a call on a GPU brings

  int rows() const { return n + extra_rows; }
  bool is_small() const { return n <= kLargestSmallSize && extra_rows == 0; }
  // Of an item with one or two core dimensions.
  std::array<Int64, 2> core_extents(Item item) const;

  // The kernel headers have no standard library to order the options with.
  friend bool operator<(const Problem& a, const Problem& b) {
    const auto fields = [](const Problem& x) {
      return std::tuple(x.operation, x.type, x.n, x.extra_rows, x.batch, x.columns,
                        x.workspace_bytes,
                        std::bit_cast<std::array<unsigned char, sizeof(Options)>>(x.options));
    };
    return fields(a) < fields(b);
  }
};

// For an operation of the orthogonal family.
team::Job job_of(const Problem& problem);

// Finds an attribute's value by its name.
using Attributes = std::function<std::optional<int>(std::string_view)>;

Result<Options> read_options(Operation operation, Type type, const Attributes& attributes);

}  // namespace shoal::linalg
