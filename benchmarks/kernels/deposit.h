// Spreads a particle's mass over 27 cells of a periodic grid, with quadratic B-splines.
// Its position is in cells, and not negative.
#include "shoal/lanes.h"

template <class T>
struct Share {
  unsigned cell;
  T weight;
};

// Along one axis, for the cell below the nearest, the nearest, or the one above.
template <class T>
Share<T> share(T position, int which, unsigned cells) {
  const int nearest = int(position + T(0.5));
  const T offset = position - T(nearest);
  const T edge = T(0.5) + T(which - 1) * offset;
  return {(nearest + cells - 1 + which) % cells,
          which == 1 ? T(0.75) - offset * offset : edge * edge / 2};
}

// The lanes take adjacent cells, so a GPU makes one access of their three additions.
template <class T, int g>
void deposit(const T (&position)[3], T mass, shoal::Sum<T[g][g][g]> grid, int) {
  const Share<T> xs[] = {share(position[0], 0, g), share(position[0], 1, g),
                         share(position[0], 2, g)};
  const Share<T> ys[] = {share(position[1], 0, g), share(position[1], 1, g),
                         share(position[1], 2, g)};
  shoal::lanes::for_each(3, [&](int k) {
    const Share<T> z = share(position[2], k, g);
    for (const Share<T>& x : xs)
      for (const Share<T>& y : ys)
        grid[x.cell][y.cell][z.cell] += mass * x.weight * y.weight * z.weight;
  });
}
