// What a team is asked to do, and the scratch memory that it needs.
#pragma once

#include "shoal/core/chunk.h"
#include "shoal/core/options.h"

namespace shoal::team {

enum class Method : unsigned char { kQr, kApplyReflectors, kEigh, kSvd };

// Right-hand sides that are reflected together.
constexpr int kWidestRhsBlock = 32;

// Of a lane's registers.
constexpr int kMostHeldBytes = 512;
#ifdef __HIP__
constexpr int kMostIteratedBytes = 512;  // With more, hipRTC spills.
#else
constexpr int kMostIteratedBytes = 640;
#endif

// In the registers of a lone lane, an eigenproblem has code for each of its steps.
constexpr int kLargestUnrolled = 8;

// From this size a wave or a block finds eigenvalues by divide and conquer, in so many arrays.
constexpr int kSmallestDivided = 17;
constexpr int kDivisionArrays = 11;

// Where a reduction keeps its reflectors while its columns are in registers. See held_columns.h.
struct HeldLayout {
  int rows;
  int rank;   // the number of reflectors
  int drop;   // how far below the diagonal each begins
  int chunk;  // the entries of one access
  int split;  // the lanes that share a column, whose chunks they take in turn
  int panel;

  SHOAL_INLINE constexpr int padded_rows() const {
    return (rows + chunk * split - 1) / (chunk * split) * (chunk * split);
  }

  // A Hermitian matrix has one more vector after its reflectors.
  SHOAL_INLINE constexpr int end_of_reflectors() const {
    return place_of(rank - 1) + padded_rows();
  }
  SHOAL_INLINE constexpr int size() const { return end_of_reflectors() + drop * padded_rows(); }

  // Of row 0 of reflector k, which has only the rows from its panel's first.
  SHOAL_INLINE constexpr int place_of(int k) const {
    const int first = k / panel * panel;
    return k * (padded_rows() - first) + first * (first + panel) / 2 - first;
  }
};

struct Job {
  Method method;
  int m;
  int n;
  bool has_vectors;  // whether Q, U or V is wanted
  Options options;
  int rhs_block = 0;
  int alignment = 1;

  SHOAL_INLINE constexpr int rank() const { return m < n ? m : n; }
  SHOAL_INLINE constexpr bool is_full() const { return options.extent == Extent::kFull; }

  // The SVD of a wide matrix works on its transpose.
  SHOAL_INLINE constexpr bool works_on_transpose() const { return method == Method::kSvd && m < n; }
  SHOAL_INLINE constexpr int rows() const { return works_on_transpose() ? n : m; }
  SHOAL_INLINE constexpr int columns() const { return works_on_transpose() ? m : n; }

  // Of the unitary factor that takes the matrix's place.
  SHOAL_INLINE constexpr int factor_columns() const { return is_full() ? rows() : rank(); }
  SHOAL_INLINE constexpr int stored_columns() const {
    return factor_columns() > columns() ? factor_columns() : columns();
  }

  // A wider panel wastes more work on rows that are done, and has less code to compile.
  SHOAL_INLINE constexpr HeldLayout held_layout(int lanes, int entry_bytes) const {
    int panel = 4;
    if (m > 16) panel = 8;
    if (m > 64) panel = 16;
    const int drop = method == Method::kEigh ? 1 : 0;
    if (drop > 0 && m > 32) panel *= 2;
    const int split = lanes >= 128 && lanes >= 2 * stored_columns() && m > 16 ? 2 : 1;
    return {m,     rank() - drop,
            drop,  lanes == 1 ? 1 : kChunkBytes / entry_bytes,
            split, panel < lanes ? panel : lanes};
  }

  // What each lane of a GPU keeps of a reduction in its registers, or 0 if the matrix stays in
  // memory.
  SHOAL_INLINE constexpr int held_bytes(int lanes, int entry_bytes) const {
    const HeldLayout layout = held_layout(lanes, entry_bytes);
    if (layout.rank == 0 || (layout.drop > 0 && lanes == 1 && n > kLargestUnrolled)) return 0;
    // The scratch of two lanes is not aligned to a chunk.
    const bool fits_scratch = lanes > 2 && layout.size() <= first_matrix_size();
    const int slots = (stored_columns() * layout.split + lanes - 1) / lanes;
    const int bytes = slots * (m + layout.split - 1) / layout.split * entry_bytes;
    return (lanes == 1 || fits_scratch) && bytes <= kMostHeldBytes ? bytes : 0;
  }

  // Whether a lone lane has the registers for both diagonals and the vectors.
  SHOAL_INLINE constexpr bool holds_iteration(int entry_bytes, int real_bytes) const {
    const int length = rows() + (method == Method::kSvd ? rank() : 0);
    const int bytes = rank() * ((has_vectors ? length * entry_bytes : 0) + 2 * real_bytes);
    return rank() > 1 && rank() <= kLargestUnrolled && bytes <= kMostIteratedBytes;
  }

  // Lanes take rows at some times and columns at others. An odd multiple of the alignment keeps
  // both apart in the banks of shared memory, and in the sets of a CPU's cache.
  SHOAL_INLINE constexpr int stride(int length) const {
    return ((length + alignment - 1) & -alignment) | alignment;
  }
  SHOAL_INLINE constexpr int first_matrix_size() const {
    return is_by_rows() ? rows() * stride(stored_columns()) : stride(rows()) * stored_columns();
  }
  // The lanes of a reflection take columns, and those of a rotation take rows. Where there are
  // rotations they are most of the work, and should be the ones to read adjacent entries.
  SHOAL_INLINE constexpr bool is_by_rows() const { return !iterates(); }
  SHOAL_INLINE constexpr bool iterates() const {
    return method == Method::kEigh || method == Method::kSvd;
  }

  SHOAL_INLINE constexpr bool may_divide() const {
    return method == Method::kEigh && n >= kSmallestDivided;
  }

  // The next three count entries, entries and real numbers.
  SHOAL_INLINE constexpr int matrix_size() const {
    if (method == Method::kApplyReflectors) return first_matrix_size() + m * stride(rhs_block);
    return first_matrix_size() +
           (method == Method::kSvd && has_vectors ? rank() * stride(rank()) : 0);
  }
  SHOAL_INLINE constexpr int entry_count() const { return (iterates() ? 2 : 1) * rank(); }
  SHOAL_INLINE constexpr int real_count() const {
    if (may_divide()) return 2 + kDivisionArrays * n;
    const int factors = method == Method::kSvd ? 2 : 1;
    const int rotated = has_vectors ? factors : 0;
    return 2 + (iterates() ? 3 + 2 * rotated : 1) * rank();
  }

  // All but the matrices, in entries.
  SHOAL_INLINE constexpr int vector_size(bool is_complex) const {
    return entry_count() + (is_complex ? (real_count() + 1) / 2 : real_count());
  }
};

}  // namespace shoal::team
