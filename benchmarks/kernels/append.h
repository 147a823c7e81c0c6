// Writes one row of a cache, such as an attention head's keys.
#include "shoal/lanes.h"

template <class T, int rows, int n>
void append(int place, const T (&row)[n], T (&cache)[rows][n]) {
  if (place < 0 || place >= rows) return;
  shoal::lanes::for_each(n, [&](int i) { cache[place][i] = row[i]; });
}
