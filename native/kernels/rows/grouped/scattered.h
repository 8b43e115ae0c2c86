/* Folding and spreading with `slots`, inline so that the usual widths become constants. */
#ifndef ES_KERNELS_GROUPED_SCATTERED_H
#define ES_KERNELS_GROUPED_SCATTERED_H

#include "grouping.h"
#include "simd/storage.h"

/* Calls function(width, ...), with a constant width for the usual counts of attention heads. */
#define WITH_WIDTH(width, function, ...)                                                           \
  ((width) == 1   ? function(1, __VA_ARGS__)                                                       \
   : (width) == 2 ? function(2, __VA_ARGS__)                                                       \
   : (width) == 4 ? function(4, __VA_ARGS__)                                                       \
   : (width) == 8 ? function(8, __VA_ARGS__)                                                       \
                  : function(width, __VA_ARGS__))

/* Tables of narrower rows stay near enough for a prefetch to cost more than it saves. */
INLINE void prefetch_row(size_t width, const uint32_t *slot, const void *table, size_t size) {
  if (width > 2) __builtin_prefetch((const char *)table + slot[ES_SLOTS_AHEAD] * width * size);
}

/* Each takes the members from `first` up to `end`. Compilers turn the columns into vectors. */

INLINE void raise_scattered(size_t width, const uint32_t *slots, size_t first, size_t end,
                            const real *restrict values, real *restrict table) {
#pragma GCC unroll 4
  for (size_t i = first; i < end; i++) {
    prefetch_row(width, slots + i, table, sizeof *table);
    real *maxima = table + slots[i] * width;
    for (size_t column = 0; column < width; column++) {
      const real value = load_as(REAL_TYPE, values, i * width + column);
      maxima[column] = maxima[column] > value ? maxima[column] : value;
    }
  }
}

INLINE void add_scattered(size_t width, const uint32_t *slots, size_t first, size_t end,
                          const real *restrict values, long_sum *restrict table) {
#pragma GCC unroll 8
  for (size_t i = first; i < end; i++) {
    prefetch_row(width, slots + i, table, sizeof *table);
    long_sum *sums = table + slots[i] * width;
    for (size_t column = 0; column < width; column++)
      add_to(sums + column, load_as(REAL_TYPE, values, i * width + column));
  }
}

INLINE void spread_scattered(size_t width, const uint32_t *slots, size_t first, size_t end,
                             const real *restrict table, real *restrict values) {
#pragma GCC unroll 8
  for (size_t i = first; i < end; i++) {
    prefetch_row(width, slots + i, table, sizeof *table);
    /* An odd width copies the most; the next row overwrites what spills. */
    const size_t columns = width == 1 || width == 2 || width == 4 ? width : ES_SCATTERED_WIDTH;
    const real *row = table + slots[i] * width;
    if (columns < LANES)
      memcpy(values + i * width, row, columns * sizeof(real));
    else
      EACH (j, columns / LANES) v_store(values + i * width + j * LANES, v_load(row + j * LANES));
  }
}

#endif
