// The table of operations. Targets, their handlers' checks, dispatch, Python's primitives and the
// tests' backends all follow from it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>

#include "linalg/signature.h"
#include "shoal/operations/banded.h"
#include "shoal/operations/cholesky.h"
#include "shoal/operations/expm.h"
#include "shoal/operations/lu.h"
#include "shoal/operations/matmul.h"
#include "shoal/operations/pullbacks.h"
#include "shoal/operations/qr.h"
#include "shoal/operations/schur.h"
#include "shoal/operations/spectral.h"
#include "shoal/operations/triangular.h"

namespace shoal::linalg {

constexpr int kLargestSize = 256;
// Up to here a square matrix fits in part of a GPU's wave.
constexpr int kLargestSmallSize = 32;
// For the Schur form and the exponential.
constexpr int kLargestMediumSize = 128;
// Its rows are counted in an `int`, with some to spare.
constexpr int kLongestBand = 1 << 30;

enum class Type : std::uint8_t { kFloat32, kFloat64, kComplex64, kComplex128 };

struct TypeInfo {
  Type type;
  std::string_view name;
  std::string_view spelling;  // in kernel source
  int bytes;
  Type real;
  Type complex;
};

inline constexpr std::array<TypeInfo, 4> kTypes = {{
    {Type::kFloat32, "float32", "float", 4, Type::kFloat32, Type::kComplex64},
    {Type::kFloat64, "float64", "double", 8, Type::kFloat64, Type::kComplex128},
    {Type::kComplex64, "complex64", "Complex<float>", 8, Type::kFloat32, Type::kComplex64},
    {Type::kComplex128, "complex128", "Complex<double>", 16, Type::kFloat64, Type::kComplex128},
}};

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
  kMatmul,
  kSchur,
  kEig,
  kEigvals,
  kExpm,
  kExpmFrechet,
  kTriangularSylvester,
  kTriangularSqrt,
  kTriangularLog,
  kTridiagonalSolve,
  kSolveBanded,
  kInvPullback,
  kCholeskyPullback,
  kQrPullback,
  kEighPullback,
  kSlogdetPullback,
};

// The LAPACK routine that does most of an operation's work, and so decides what memory it needs.
enum class Routine : std::uint8_t {
  kGetrf,
  kPotrf,
  kTrsm,
  kLaswp,
  kGeqrf,
  kUnmqr,
  kHeev,
  kGesvd,
  kGemm,
  kGees,
  kTrsyl,
  kGbsv,
  kNone
};

struct OperationInfo {
  Operation operation;
  std::string_view name;
  // Its function gets the arrays in this order.
  Signature signature;
  // Of type int32. Each sets one of the Options.
  std::array<std::string_view, 4> attributes;
  // Of either side of a matrix, or of a band matrix's diagonals.
  int largest_size;
  // Its function is in shoal/operations/HEADER.h, under its name in camel case.
  std::string_view header;
  Routine routine;
  // The measured operation that is most like it.
  Operation tuned_as;
  // Whether its function takes a team::Context, and not a solver.
  bool is_for_teams = false;

  constexpr bool is_banded() const { return routine == Routine::kGbsv; }
  constexpr Int64 most_columns() const {
    return routine == Routine::kGemm ? largest_size : INT64_MAX;
  }
  constexpr bool has_columns() const { return signature.results()[0].has('k'); }
  constexpr bool needs_square() const { return !signature.operands()[0].has('m'); }
};

template <class Struct>
struct Row : OperationInfo {
  using Function = Struct;

  constexpr explicit Row(OperationInfo row) : OperationInfo(row) {
    is_for_teams = requires { &Function::footprint; };
  }
};

// clang-format off
inline constexpr auto kRows = [] {
  using namespace operations;
  using enum Operation;
  using enum Routine;
  constexpr int kSmall = kLargestSmallSize;
  constexpr int kMedium = kLargestMediumSize;
  constexpr int kLarge = kLargestSize;
  return std::tuple{
      Row<LuFactor>({kLuFactor, "lu_factor", "(m,n)->(m,n),int32(r),status()", {},
          kLarge, "lu", kGetrf, kLuFactor}),
      Row<LuSolve>({kLuSolve, "lu_solve", "(n,n),int32(n),(n,k)->(n,k)", {"trans"},
          kLarge, "lu", kTrsm, kLuSolve}),
      Row<Solve>({kSolve, "solve", "(n,n),(n,k)->(n,k),status()", {"trans"},
          kLarge, "lu", kGetrf, kSolve}),
      Row<Inv>({kInv, "inv", "(n,n)->(n,n),status()", {},
          kLarge, "lu", kGetrf, kInv}),
      Row<Adjugate>({kAdjugate, "adjugate", "(n,n)->(n,n)", {},
          kSmall, "lu", kGetrf, kInv}),
      Row<Det>({kDet, "det", "(n,n)->()", {},
          kLarge, "lu", kGetrf, kSlogdet}),
      Row<Slogdet>({kSlogdet, "slogdet", "(n,n)->(),real()", {},
          kLarge, "lu", kGetrf, kSlogdet}),
      Row<PivotsToPermutation>({kPivotsToPermutation, "pivots_to_permutation", "int32(n)->int32(n)", {},
          kLarge, "lu", kLaswp, kLuSolve}),
      Row<Cholesky>({kCholesky, "cholesky", "(n,n)->(n,n),status()", {"source", "upper"},
          kLarge, "cholesky", kPotrf, kCholesky}),
      Row<ChoSolve>({kChoSolve, "cho_solve", "(n,n),(n,k)->(n,k)", {"upper"},
          kLarge, "cholesky", kTrsm, kChoSolve}),
      Row<SolvePos>({kSolvePos, "solve_pos", "(n,n),(n,k)->(n,k),status()", {"source"},
          kLarge, "cholesky", kPotrf, kSolvePos}),
      Row<SolveTriangular>({kSolveTriangular, "solve_triangular", "(n,n),(n,k)->(n,k)", {"upper", "trans", "unit_diagonal", "by_rows"},
          kLarge, "cholesky", kTrsm, kSolveTriangular}),
      Row<Qr>({kQr, "qr", "(m,n)->(m,p),(p,n)", {"full"},
          kLarge, "qr", kGeqrf, kQr}),
      Row<QrTriangle>({kQrTriangle, "qr_triangle", "(m,n)->(r,n)", {},
          kLarge, "qr", kGeqrf, kQr}),
      Row<QrReflectors>({kQrReflectors, "qr_reflectors", "(m,n)->(m,n),(r)", {},
          kLarge, "qr", kGeqrf, kQr}),
      Row<ApplyReflectors>({kApplyReflectors, "apply_reflectors", "(m,n),(r),(m,k)->(m,k)", {"adjoint"},
          kLarge, "qr", kUnmqr, kQr}),
      Row<Eigh>({kEigh, "eigh", "(n,n)->real(n),(n,n)", {"source"},
          kLarge, "spectral", kHeev, kEigh}),
      Row<Eigvalsh>({kEigvalsh, "eigvalsh", "(n,n)->real(n)", {"source"},
          kLarge, "spectral", kHeev, kEigvalsh}),
      Row<Svd>({kSvd, "svd", "(m,n)->(m,p),real(r),(q,n)", {"full"},
          kLarge, "spectral", kGesvd, kSvd}),
      Row<Svdvals>({kSvdvals, "svdvals", "(m,n)->real(r)", {},
          kLarge, "spectral", kGesvd, kSvdvals}),
      Row<Matmul>({kMatmul, "matmul", "(m,n),(n,k)->(m,k)", {"transpose_a", "transpose_b"},
          kSmall, "matmul", kGemm, kMatmul}),
      Row<Schur>({kSchur, "schur", "(n,n)->(n,n),(n,n)", {},
          kMedium, "schur", kGees, kEig}),
      Row<Eig>({kEig, "eig", "(n,n)->complex(n),complex(n,n)", {},
          kMedium, "schur", kGees, kEig}),
      Row<Eigvals>({kEigvals, "eigvals", "(n,n)->complex(n)", {},
          kMedium, "schur", kGees, kEigvals}),
      Row<Expm>({kExpm, "expm", "(n,n)->(n,n)", {},
          kMedium, "expm", kNone, kExpm}),
      Row<ExpmFrechet>({kExpmFrechet, "expm_frechet", "(n,n),(n,n)->(n,n),(n,n)", {},
          kMedium, "expm", kNone, kExpmFrechet}),
      Row<TriangularSylvester>({kTriangularSylvester, "triangular_sylvester", "(m,n),(m,m),(n,n)->(m,n)", {},
          kLarge, "triangular", kTrsyl, kTriangularLog}),
      Row<TriangularSqrt>({kTriangularSqrt, "triangular_sqrt", "(n,n)->(n,n)", {},
          kLarge, "triangular", kTrsyl, kTriangularLog}),
      Row<TriangularLog>({kTriangularLog, "triangular_log", "(n,n)->(n,n)", {},
          kLarge, "triangular", kTrsyl, kTriangularLog}),
      Row<TridiagonalSolve>({kTridiagonalSolve, "tridiagonal_solve", "(n),(n),(n),(n,k)->(n,k)", {},
          team::kMostDiagonals, "banded", kGbsv, kTridiagonalSolve}),
      Row<SolveBanded>({kSolveBanded, "solve_banded", "(m,n),(n,k)->(n,k)", {"subdiagonals"},
          team::kMostDiagonals, "banded", kGbsv, kSolveBanded}),
      Row<InvPullback>({kInvPullback, "inv_pullback", "(n,n),(n,n)->(n,n)", {},
          kSmall, "pullbacks", kNone, kInvPullback}),
      Row<CholeskyPullback>({kCholeskyPullback, "cholesky_pullback", "(n,n),(n,n)->(n,n)", {"source", "upper"},
          kSmall, "pullbacks", kNone, kCholeskyPullback}),
      Row<QrPullback>({kQrPullback, "qr_pullback", "(m,n),(n,n),(m,n),(n,n)->(m,n)", {},
          kSmall, "pullbacks", kNone, kQrPullback}),
      Row<EighPullback>({kEighPullback, "eigh_pullback", "(n,n),(n),(n,n),(n)->(n,n)", {},
          kSmall, "pullbacks", kNone, kInvPullback}),
      Row<SlogdetPullback>({kSlogdetPullback, "slogdet_pullback", "(n,n),()->(n,n)", {},
          kSmall, "lu", kGetrf, kInv}),
  };
}();
// clang-format on

inline constexpr auto kOperations =
    std::apply([](auto... rows) { return std::array{OperationInfo(rows)...}; }, kRows);

constexpr const TypeInfo& info(Type type) { return kTypes[static_cast<std::size_t>(type)]; }
constexpr const OperationInfo& info(Operation operation) {
  return kOperations[static_cast<std::size_t>(operation)];
}

static_assert(std::ranges::all_of(kOperations,
                                  [](auto& row) { return &info(row.operation) == &row; }),
              "the rows must be in the order of the enumerators");

// The row of either table that has this name, or null.
template <class Table>
constexpr const typename Table::value_type* find_by_name(const Table& table,
                                                         std::string_view name) {
  const auto* row = std::ranges::find(table, name, &Table::value_type::name);
  return row == table.end() ? nullptr : row;
}

constexpr bool is_complex(Type type) { return info(type).real != type; }

// Of an array in a call of this type, or none for int32.
constexpr std::optional<Type> type_of(Element element, Type type) {
  if (element == Element::kValue) return type;
  if (element == Element::kReal) return info(type).real;
  if (element == Element::kComplex) return info(type).complex;
  return std::nullopt;
}

constexpr bool factors_matrix(Operation operation) {
  const Routine routine = info(operation).routine;
  return routine != Routine::kTrsm && routine != Routine::kLaswp && routine != Routine::kUnmqr;
}

constexpr bool has_kernel(Operation operation, Int64 rows, Int64 columns) {
  const auto [shorter, longer] = std::minmax(rows, columns);
  if (const OperationInfo& row = info(operation); row.is_banded())
    return shorter >= 1 && longer <= kLongestBand &&
           (row.needs_square() || rows <= row.largest_size);
  return shorter >= 1 && longer <= info(operation).largest_size &&
         (rows == columns || !info(operation).needs_square());
}

}  // namespace shoal::linalg
