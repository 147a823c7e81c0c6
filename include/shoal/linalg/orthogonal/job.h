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

// Where a QR keeps its reflectors while its columns are in registers. See held_columns.h.
struct HeldLayout {
  int rows;
  int rank;
  int chunk;  // the entries of one access
  int panel;

  SHOAL_INLINE constexpr int padded_rows() const { return (rows + chunk - 1) / chunk * chunk; }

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
    return {m, rank(), lanes == 1 ? 1 : kChunkBytes / entry_bytes, panel < lanes ? panel : lanes};
  }

  // What each lane of a GPU keeps of a QR in its registers, or 0 if the matrix stays in memory.
  SHOAL_INLINE constexpr int held_bytes(int lanes, int entry_bytes) const {
    const HeldLayout layout = held_layout(lanes, entry_bytes);
    // The scratch of two lanes is not aligned to a chunk.
    const bool has_room =
        lanes > 2 && layout.place_of(rank() - 1) + layout.padded_rows() <= first_matrix_size();
    const int bytes = (stored_columns() + lanes - 1) / lanes * m * entry_bytes;
    return (lanes == 1 || has_room) && bytes <= kMostHeldBytes ? bytes : 0;
  }

  // Lanes take rows at some times and columns at others. An odd stride keeps both apart in the
  // banks of shared memory, and in the sets of a CPU's cache.
  SHOAL_INLINE constexpr int first_matrix_size() const {
    return is_by_rows() ? rows() * (stored_columns() | 1) : (rows() | 1) * stored_columns();
  }
  // The lanes of a reflection take columns, and those of a rotation take rows. Where there are
  // rotations they are most of the work, and should be the ones to read adjacent entries.
  SHOAL_INLINE constexpr bool is_by_rows() const { return !iterates(); }
  SHOAL_INLINE constexpr bool iterates() const {
    return method == Method::kEigh || method == Method::kSvd;
  }

  // The next three count entries, entries and real numbers.
  SHOAL_INLINE constexpr int matrix_size() const {
    if (method == Method::kApplyReflectors) return first_matrix_size() + m * (rhs_block | 1);
    return first_matrix_size() +
           (method == Method::kSvd && has_vectors ? rank() * (rank() | 1) : 0);
  }
  SHOAL_INLINE constexpr int entry_count() const { return (iterates() ? 2 : 1) * rank(); }
  SHOAL_INLINE constexpr int real_count() const {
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
