// One call of a linear-algebra operation, apart from its data and its device.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "shoal/core/config.h"
#include "shoal/core/options.h"

namespace shoal::linalg {

constexpr int kLargestSize = 32;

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
  kMatrix,   // n x n
  kPivots,   // n int32
  kColumns,  // n x columns
  kScalar,
  kRealScalar,
  kStatus,  // one int32; always the last result, which the caller may leave out
};

enum class Operation : std::uint8_t {
  kLuFactor,
  kLuSolve,
  kSolve,
  kInv,
  kAdjugate,
  kDet,
  kSlogdet,
};

struct OperationInfo {
  Operation operation;
  std::string_view name;
  std::array<Item, 3> operands;
  std::array<Item, 3> results;

  constexpr bool has_columns() const { return results[0] == Item::kColumns; }
};

inline constexpr auto kOperations = [] {
  using enum Item;
  return std::to_array<OperationInfo>({
      {Operation::kLuFactor, "lu_factor", {kMatrix}, {kMatrix, kPivots, kStatus}},
      {Operation::kLuSolve, "lu_solve", {kMatrix, kPivots, kColumns}, {kColumns}},
      {Operation::kSolve, "solve", {kMatrix, kColumns}, {kColumns, kStatus}},
      {Operation::kInv, "inv", {kMatrix}, {kMatrix, kStatus}},
      {Operation::kAdjugate, "adjugate", {kMatrix}, {kMatrix}},
      {Operation::kDet, "det", {kMatrix}, {kScalar}},
      {Operation::kSlogdet, "slogdet", {kMatrix}, {kScalar, kRealScalar}},
  });
}();

// Both tables are in the order of their enumerations.
constexpr const TypeInfo& info(Type type) { return kTypes[static_cast<std::size_t>(type)]; }
constexpr const OperationInfo& info(Operation operation) {
  return kOperations[static_cast<std::size_t>(operation)];
}

struct Problem {
  Operation operation = Operation::kLuFactor;
  Type type = Type::kFloat32;
  int n = 1;
  Int64 batch = 0;
  Int64 columns = 1;
  Transpose transpose = Transpose::kNone;
};

}  // namespace shoal::linalg
