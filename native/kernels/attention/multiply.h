/* The inner loop of a tile's products. The file that includes it first defines `vsums`, and
 * `vsums add_product(vreal line, vreal items, size_t lane, vsums sums)`. That takes one lane of
 * `items` under SIMD_LANE_PRODUCTS; otherwise all the lanes are the same. */
#ifndef ES_KERNELS_ATTENTION_MULTIPLY_H
#define ES_KERNELS_ATTENTION_MULTIPLY_H

#include "tile.h"

/* sums[r] gains line i times item r of row i, for each i below `count`. An item is as wide as a
 * real. */
INLINE void multiply(size_t vectors, const real *lines, strided_rows items, size_t count,
                     vsums sums[LINES][TILE_VECTORS]) {
  const real *const end = lines + count * TILE_LANES;
  ptrdiff_t offset = 0;
  do {
    const char *row = items.data + offset;
    vreal line[TILE_VECTORS];
    EACH (u, vectors) line[u] = v_load(lines + u * LANES);
    EACH (r, LINES) {
#ifdef SIMD_LANE_PRODUCTS
      const vreal item = v_load_as(REAL_TYPE, row, r / LANES * LANES);
#else
      const vreal item = v_set(load_as(REAL_TYPE, row, r));
#endif
#ifdef PRODUCT_NEEDS_A_REGISTER
      if (vectors == TILE_VECTORS) line[vectors - 1] = v_load_anew(&lines, (vectors - 1) * LANES);
#endif
      EACH (u, vectors) sums[r][u] = add_product(line[u], item, r % LANES, sums[r][u]);
    }
    offset += items.stride;
  } while ((lines += TILE_LANES) < end);
}

/* The same rows, from their `item`-th item on. */
INLINE strided_rows from_item(strided_rows rows, size_t item) {
  return (strided_rows){rows.data + item * sizeof(real), rows.stride};
}

#endif
