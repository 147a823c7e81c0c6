// potf2 by a group of lanes: the Cholesky factorization A = L L^H.
#pragma once

#include "shoal/core/hermitian.h"
#include "shoal/linalg/cholesky/pivot.h"
#include "shoal/scope/group/positions.h"
#include "shoal/scope/group/tile.h"

namespace shoal::group {

// Keeps each row up to the diagonal in registers. Where a slot's rows end at different columns, the
// shorter ones carry entries that no step reads and `store` leaves out.
template <class T, int N, int kLanes>
class Cholesky {
  using Slot = Slots<N, kLanes>;
  using Lanes = Group<kLanes>;
  using Matrix = Tile<T, N, N, kLanes>;

  // One read of shared memory fetches what would take four shuffles. Only long columns repay the
  // write and the wait.
  static constexpr bool kPassesThroughTile = sizeof(T) == kChunkBytes && N > 18;

 public:
  SHOAL_INLINE Cholesky(Matrix& tile, Uplo uplo) {
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) {
      const int i = Slot::row_or_last(s);
      tile.read_row(i, entry_[s]);
      SHOAL_UNROLL
      for (int j = 0; j < N; ++j) {
        if (reaches(s, j)) entry_[s][j] = hermitian_entry(uplo, entry_[s][j], tile.row(j)[i]);
      }
    }
    wave::sync();
  }

  // Returns the status. Overwrites the tile.
  SHOAL_INLINE int factor(Matrix& tile) {
    SHOAL_UNROLL
    for (int k = 0; k < N; ++k) {
      const auto diagonal = Lanes::broadcast(real_part(entry_[k / kLanes][k]), k % kLanes);
      const CholeskyPivot<RealOf<T>, true> pivot(diagonal, k, status_);
      SHOAL_UNROLL
      for (int s = 0; s < Slot::kCount; ++s) {
        if (!reaches(s, k)) continue;
        entry_[s][k] = select(Slot::row(s) == k, T(pivot.root), entry_[s][k] * pivot.reciprocal);
      }
      if (kPassesThroughTile) publish_column(k, tile);
      SHOAL_UNROLL
      for (int j = 0; j < N; ++j) {
        if (j > k) subtract_column(k, j, conj(finished_entry(j, k, tile)));
      }
    }
    if (kPassesThroughTile) wave::sync();
    return status_;
  }

  // As thread::arrange_factor.
  SHOAL_INLINE void store(Matrix& tile, Triangle triangle) const {
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) {
      const int i = Slot::row(s);
      T row[N];
      SHOAL_UNROLL
      for (int j = 0; j < N; ++j) {
        const T entry = triangle == Triangle::kLower ? entry_[s][j] : conj(entry_[s][j]);
        const T value = select(status_ == 0, entry, not_a_number<T>());
        row[j] = select(reaches(s, j) && j <= i, value, T(0));
      }
      if (!Slot::exists(s)) continue;
      if (triangle == Triangle::kLower) {
        tile.write_row(i, row);
      } else {
        SHOAL_UNROLL
        for (int j = 0; j < N; ++j) tile.row(j)[i] = row[j];
      }
    }
  }

 private:
  // Whether some lane's row in this slot has the column on or below the diagonal.
  static SHOAL_INLINE constexpr bool reaches(int slot, int column) {
    return column < (slot + 1) * kLanes;
  }

  // Column k goes into row k of the tile, which no other step uses.
  SHOAL_INLINE void publish_column(int k, Matrix& tile) const {
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) {
      if (reaches(s, k) && Slot::exists(s)) tile.row(k)[Slot::row(s)] = entry_[s][k];
    }
    wave::sync();
  }

  SHOAL_INLINE T finished_entry(int i, int k, Matrix& tile) const {
    if constexpr (kPassesThroughTile) {
      return tile.row(k)[i];
    } else {
      return Lanes::broadcast(entry_[i / kLanes][k], i % kLanes);
    }
  }

  // Takes the finished column k out of column j.
  SHOAL_INLINE void subtract_column(int k, int j, T weight) {
    SHOAL_UNROLL
    for (int s = 0; s < Slot::kCount; ++s) {
      if (reaches(s, j)) entry_[s][j] = subtract_product(entry_[s][j], entry_[s][k], weight);
    }
  }

  T entry_[Slot::kCount][N];
  int status_ = 0;
};

}  // namespace shoal::group
