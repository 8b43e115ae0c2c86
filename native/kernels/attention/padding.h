/* Padding is keys whose addends are very low for every query of a tile. It need not be scored if a
 * bound on its scores shows that each weight would be exactly 0, and that no NaN would be lost. */
#ifndef ES_KERNELS_ATTENTION_PADDING_H
#define ES_KERNELS_ATTENTION_PADDING_H

#include "addends.h"

/* A block's keys from `first` to `end`, and the highest of their addends. */
typedef struct padding {
  size_t first, end;
  real highest;
} padding;

/* The padding at the end of a block of `keys` keys. It may be empty. */
#define find_padding ES_NAME(find_attention_padding)
padding find_padding(const tile *t, addend_rows rows, size_t keys);

/* How many keys at the start are padding for both the first and the last of these queries, or 0 if
 * all the keys are. */
#define count_leading_padding ES_NAME(count_leading_padding)
size_t count_leading_padding(const key_head *h, size_t first, size_t end);

/* `maxima` are those of the block's other keys. It spoils the block's `rows`. */
#define may_skip_padding ES_NAME(may_skip_padding)
bool may_skip_padding(const key_head *h, tile *t, key_block *b, padding p, const real *maxima);

#endif
