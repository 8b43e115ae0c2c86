/* Rounding floats as they are read. Each query, key and value has a scale of its own, so none can
 * disturb another.
 *
 * A row is unusual if it is not finite, or so large or small that its scale could overflow or
 * vanish. Its products alone are done in reals. */
#ifndef ES_KERNELS_ATTENTION_ROUNDING_H
#define ES_KERNELS_ATTENTION_ROUNDING_H

#include "tile.h"

/* A row's size is what its largest step stands for. A usual one is 0, or lies between these. */
#define SMALLEST_SIZE 0x1p-40f
#define LARGEST_SIZE 0x1p40f

/* NaN if it is unusual. */
INLINE vreal if_usual(vreal size) {
  const vreal limited = v_min(v_set(LARGEST_SIZE), v_max(v_set(SMALLEST_SIZE), size));
  return v_select(v_equal(v_clear(v_equal(size, v_set(0)), limited), size), size, v_set(NAN));
}

INLINE bool has_nan(vreal v) { return v_count(v_equal(v, v)) < LANES; }

/* These two take what real_products have read. */
#define round_queries DOTS_NAME(round_queries)
void round_queries(const constants *c, tile *t, real *room);
#define round_keys DOTS_NAME(round_keys)
void round_keys(const constants *c, key_block *b);

#define score_rounded DOTS_NAME(score_rounded)
void score_rounded(const key_head *h, const tile *t, const key_block *b, size_t count);

#endif
