/* A caller's strided mask, read as if it were laid out like the tensor. */
#ifndef ES_RUNTIME_MASK_H
#define ES_RUNTIME_MASK_H

#include "edgesoftmax.h"

#define ES_MAX_RANK 32

/* Dimensions are innermost first, with those that continue each other merged. */
typedef struct es_mask_view {
  const uint8_t *data;
  size_t rank;
  size_t shape[ES_MAX_RANK];
  ptrdiff_t strides[ES_MAX_RANK];
} es_mask_view;

/* Checks `mask` against a tensor of `elements` elements, which is not empty. */
es_status es_mask_open(const es_mask *mask, size_t elements, es_mask_view *view);

/* The bytes for `count` elements from `first` on: the mask's own if they lie in a row, or else a
 * copy in `buffer`. */
const uint8_t *es_mask_read(const es_mask_view *view, size_t first, size_t count, uint8_t *buffer);

#endif
