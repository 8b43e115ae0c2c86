/* What channel_rows.c prepares, and shifted_logits.c reads. */
#ifndef ES_KERNELS_SHIFTED_LOGITS_H
#define ES_KERNELS_SHIFTED_LOGITS_H

#include "row_passes.h"

typedef struct channel_state {
  passes passes;
  es_tensor_info layout; /* the input's, with as many channels as the arrays have entries */
  real arrays[];         /* zero points, heads and tails */
} channel_state;

#endif
