/* A strided operand, such as a mask or a bias, read as if it were laid out like the input. */
#ifndef ES_OPS_VIEW_H
#define ES_OPS_VIEW_H

#include "edgesoftmax.h"

#define ES_MAX_RANK 32

/* Dimensions are innermost first, with those that continue each other merged. */
typedef struct es_view {
  const uint8_t *data;
  size_t item_size, rank;
  size_t shape[ES_MAX_RANK];
  ptrdiff_t strides[ES_MAX_RANK];
} es_view;

/* Checks `operand` against a tensor of `elements` elements, which is not empty. */
es_status es_view_open(const es_operand *operand, size_t item_size, size_t elements, es_view *view);

/* The items for `count` elements from `first` on: the operand's own if they lie side by side, or
 * else a copy in `buffer`. */
const uint8_t *es_view_read(const es_view *view, size_t first, size_t count, void *buffer);

#endif
