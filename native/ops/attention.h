/* Attention, as its kernels see it. */
#ifndef ES_OPS_ATTENTION_H
#define ES_OPS_ATTENTION_H

#include "runtime/plan.h"
#include "view.h"

#define ES_MAX_DEPTH 512

extern const es_build es_attention_builds[]; /* from kernels/attention */

/* Its plan->parameters. */
typedef struct es_attention_parameters {
  es_tensor_info keys, values;
  es_chain_rules rules; /* in place of descriptor.rules; its size is 0 for none */
} es_attention_parameters;

/* An operand whose last three axes are heads, tokens, and either depth or keys. */
typedef struct es_heads {
  const char *data; /* NULL for a mask or a bias that is absent */
  es_type type;
  ptrdiff_t head_stride, token_stride, item_stride; /* in bytes */
  ptrdiff_t batch_strides[ES_MAX_RANK];
} es_heads;

/* Its job->arguments. */
typedef struct es_attention {
  const es_plan *plan;
  size_t batch_rank, batch_shape[ES_MAX_RANK], batches;
  size_t key_heads, sharing; /* `sharing` query heads use each key head */
  size_t queries, keys;      /* of one head */
  es_heads q, k, v, mask, bias, output;
} es_attention;

_Static_assert(sizeof(es_attention_parameters) <= sizeof(es_parameters), "no room in a plan");
_Static_assert(sizeof(es_attention) <= sizeof(es_arguments), "no room in a run");

static inline const es_attention_parameters *es_attention_of(const es_plan *plan) {
  return (const es_attention_parameters *)&plan->parameters;
}

static inline double es_softmax_beta(const es_plan *plan) {
  const es_chain_rules *rules = &es_attention_of(plan)->rules;
  return rules->size ? rules->softmax_beta : 1;
}

#endif
