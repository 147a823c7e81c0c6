// How an operation reaches one item's operands and results, wherever its caller has them.
//
// A view is a Window with the moves below, which all the lanes of a scope make together. `View` is
// for a kernel's own arrays. Those in shoal/launch are for a batch, and move neighbouring items at
// once.
//
//   load(matrix), store(matrix)      to and from a thread::Matrix or a team::Matrix
//   store(scratch, entry)            sets each (i, j) to `entry(scratch, i, j)`
//   set(value)                       stores a scalar result
//   fetch(tile), flush(tile)         as in group::Tile
//   fetch_triangle<which>(tile)      the same, where the other triangle may be left unset
//   fetch(matrix), flush(matrix)     quicker moves, for a team::Matrix with contiguous rows that
//                                    starts on a chunk of the scratch
//   fetch(matrix, uplo)              the same for one triangle, on a CPU alone
//   fetch(matrix, part)              the same for a SubBlock, with any alignment. Entries outside
//   flush(matrix, part)              the window are fetched as zero, and are not flushed.
//   await()                          completes the fetches of matrices, through any view
//   foresee(first, count)            hints that these entries of the next item will be wanted
//   own(), exists()                  the item's address, and whether the caller has or wants it
#pragma once

#include "shoal/scope/team/team.h"
#include "shoal/scope/thread/matrix.h"

namespace shoal {

// A part of a row-major array. A vector is one row.
template <class T>
struct Window {
  T* data;
  Int64 rows = 1;
  Int64 columns = 1;
  Int64 stride = columns;
};

// A rectangle that may reach past the end of a window. On a GPU its size should be a constant.
struct SubBlock {
  Int64 top;
  Int64 left;
  int rows;
  int columns;

  template <class T>
  SHOAL_INLINE bool has(Window<T> window, int i, int j) const {
    return top + i < window.rows && left + j < window.columns;
  }
  template <class T>
  SHOAL_INLINE Int64 offset(Window<T> window, int i, int j) const {
    return (top + i) * window.stride + left + j;
  }
};

template <class T>
SHOAL_INLINE Int64 count_sides(Window<T> b, Layout layout) {
  return layout == Layout::kRows ? b.rows : b.columns;
}

// Narrows a view to `count` of its right-hand sides.
template <class Sides>
SHOAL_INLINE Sides some_sides(Sides b, Layout layout, Int64 first, Int64 count) {
  const bool are_rows = layout == Layout::kRows;
  b.data += are_rows ? first * b.stride : first;
  b.rows = are_rows ? count : b.rows;
  b.columns = are_rows ? b.columns : count;
  return b;
}

// For `store(matrix, entry)`, where the matrix is the result as it stands.
struct AsItIs {
  SHOAL_INLINE auto operator()(auto matrix, int i, int j) const { return matrix(i, j); }
};

// An array that every lane of `Team` can reach. For a group or a block it is aligned to 16 bytes.
// Null `data` stands for a status that is not wanted.
template <class T, class Team = team::Solo<>>
struct View : Window<T> {
  static constexpr bool kIsGlobal = false;

  SHOAL_INLINE T* own() const { return this->data; }
  SHOAL_INLINE bool exists() const { return this->data != nullptr; }

  template <class... Types>
  SHOAL_INLINE void load(thread::Matrix<Types...> to, Uplo /*needed*/ = Uplo::kMeanOfBoth) const {
    thread::for_each_entry(to, [&](int i, int j) { to(i, j) = at(i, j); });
  }
  template <class... Types>
  SHOAL_INLINE void store(thread::Matrix<Types...> from) const {
    thread::for_each_entry(from, [&](int i, int j) { at(i, j) = from(i, j); });
  }

  template <class V>
  SHOAL_INLINE void load(team::Matrix<V> to) const {
    share_entries([&](int i, int j, int) { to(i, j) = at(i, j); });
  }
  SHOAL_INLINE void store(auto scratch, auto entry) const {
    share_entries([&](int i, int j, int) { at(i, j) = entry(scratch, i, j); });
  }

  template <class V>
  SHOAL_INLINE void fetch(team::Matrix<V> to) const {
    load(to);
  }
  SHOAL_INLINE void await() const {}
  SHOAL_INLINE void foresee(Int64 /*first*/, Int64 /*count*/) const {}
  template <class V>
  SHOAL_INLINE void flush(team::Matrix<V> from) const {
    store(from, AsItIs{});
  }

  template <class V>
  SHOAL_INLINE void fetch(team::Matrix<V> to, SubBlock part) const {
    share_entries(part.rows, part.columns, [&](int i, int j, int) {
      to(i, j) = part.has(*this, i, j) ? this->data[part.offset(*this, i, j)] : V(0);
    });
  }
  template <class V>
  SHOAL_INLINE void flush(team::Matrix<V> from, SubBlock part) const {
    share_entries(part.rows, part.columns, [&](int i, int j, int) {
      if (part.has(*this, i, j)) this->data[part.offset(*this, i, j)] = from(i, j);
    });
  }

  SHOAL_INLINE void set(auto value) const {
    if (exists() && Team::lane() == 0) *own() = value;
  }

  SHOAL_INLINE void fetch(auto& tile) const {
    share_entries([&](int i, int j, int index) { tile.entry(index) = at(i, j); });
  }
  template <Triangle>
  SHOAL_INLINE void fetch_triangle(auto& tile) const {
    fetch(tile);
  }
  SHOAL_INLINE void flush(auto& tile) const {
    Team::sync();
    share_entries([&](int i, int j, int index) { at(i, j) = tile.entry(index); });
  }

 private:
  SHOAL_INLINE T& at(int i, int j) const { return this->data[i * this->stride + j]; }

  SHOAL_INLINE void share_entries(auto visit) const {
    share_entries(static_cast<int>(this->rows), static_cast<int>(this->columns), visit);
  }

  static SHOAL_INLINE void share_entries(int rows, int columns, auto visit) {
    team::for_each<Team>(0, rows * columns,
                         [&](int index) { visit(index / columns, index % columns, index); });
    Team::sync();
  }
};

template <class Team = team::Solo<>, class T>
SHOAL_INLINE View<T, Team> view_of(T& scalar) {
  return {{&scalar}};
}
template <class Team = team::Solo<>, class T, int kColumns>
SHOAL_INLINE View<T, Team> view_of(T (&vector)[kColumns]) {
  return {{&vector[0], 1, kColumns}};
}
template <class Team = team::Solo<>, class T, int kRows, int kColumns>
SHOAL_INLINE View<T, Team> view_of(T (&matrix)[kRows][kColumns]) {
  return {{reinterpret_cast<T*>(&matrix), kRows, kColumns}};
}

}  // namespace shoal
