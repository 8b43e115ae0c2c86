/* One run of attention, as its kernels see it. */
#ifndef ES_OPS_ATTENTION_H
#define ES_OPS_ATTENTION_H

#include "runtime/plan.h"

#define ES_MAX_DEPTH 512

/* An operand whose last three axes are heads, tokens, and either depth or keys. */
typedef struct es_heads {
  const char *data; /* NULL for a mask or a bias that is absent */
  es_type type;
  ptrdiff_t head_stride, token_stride, item_stride; /* in bytes */
  ptrdiff_t batch_strides[ES_MAX_RANK];
} es_heads;

typedef struct es_attention {
  es_job job; /* first, so that es_parallel hands all of this on */
  size_t batch_rank, batch_shape[ES_MAX_RANK], batches;
  size_t key_heads, sharing; /* `sharing` query heads use each key head */
  size_t queries, keys;      /* of one head */
  es_heads q, k, v, mask, bias, output;
} es_attention;

static inline double es_softmax_beta(const es_plan *plan) {
  return plan->rules.size ? plan->rules.softmax_beta : 1;
}

#endif
