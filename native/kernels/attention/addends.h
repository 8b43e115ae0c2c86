/* A tile's mask and bias, as numbers to add to its scores. */
#ifndef ES_KERNELS_ATTENTION_ADDENDS_H
#define ES_KERNELS_ATTENTION_ADDENDS_H

#include "tile.h"

/* Whether a mask or a bias, which starts at `start`, is alike for the queries from `first` to
 * `end`.
 */
#define is_same_for_queries ES_NAME(is_same_for_queries)
bool is_same_for_queries(const key_head *h, const es_heads *operand, const char *start,
                         size_t first, size_t end);

static inline bool has_one_row_of_addends(const key_head *h) {
  return (!h->mask || h->has_same_mask) && (!h->bias || h->has_same_bias);
}

/* Rows of a block's addends: one for each lane of a tile, one for all, or none if there are none.
 * Lanes past the last key, in its vector, are -inf. */
typedef struct addend_rows {
  const real *data;
  size_t pitch, count;
} addend_rows;

/* Those of `keys` keys from `first` on. They are read where they lie, or else into `buffer`. */
#define read_addend_rows ES_NAME(read_addend_rows)
addend_rows read_addend_rows(const key_head *h, const tile *t, size_t first, size_t keys,
                             real *buffer);

typedef enum addends_kind { ALL_ZERO, NONE_EXCLUDED, SOME_EXCLUDED, ALL_EXCLUDED } addends_kind;

/* Fills a line for each of the first `keys` keys, unless all are zero or all are excluded. If the
 * addends are `only_added`, as a bias is under rules, NONE_EXCLUDED may stand for SOME_EXCLUDED. */
#define spread_addends ES_NAME(spread_addends)
addends_kind spread_addends(addend_rows rows, size_t keys, bool only_added, real *lines);

#endif
