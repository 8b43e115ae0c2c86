/* The operands of a model's chain of operators, from the first product to the second, as one call
 * of attention. Where a function returns text, that is what went wrong, or NULL. */
#ifndef ES_ADAPTERS_CHAIN_H
#define ES_ADAPTERS_CHAIN_H

#include <math.h>

#include "plans.h"
#include "strided.h"

enum { ES_Q, ES_K, ES_V, ES_CHAIN_BIAS, ES_CHAIN_MASK, ES_Y, ES_CHAIN_OPERANDS };

/* The rules of a chain that neither clamps its scores nor guards its weights. */
#define ES_PLAIN_RULES                                                                             \
  ((es_chain_rules){sizeof(es_chain_rules), -INFINITY, INFINITY, -INFINITY, INFINITY, 1, 0, 0})

/* Start it as zeros, and set `beta` and `rules`; rules of zeros are none. The axes are those of
 * edgesoftmax.h. Where the mask is 0, z is the bias, clamped to the score range. Without a bias
 * that key is excluded. Rules allow neither this nor `causal`. */
typedef struct es_chain {
  es_strided operands[ES_CHAIN_OPERANDS];
  double beta;
  es_chain_rules rules;
  bool causal;
  bool int8; /* whether floats may be computed in 8 bits */
  es_borrowed_plan borrowed;
  void *owned[ES_CHAIN_OPERANDS]; /* each operand's data, where it is on the heap */
} es_chain;

/* Puts a tensor from es_allocate in an operand's place. The chain frees it. */
const char *es_chain_own(es_chain *chain, size_t operand, es_strided allocated);

/* Replaces an operand by a copy in C order. */
const char *es_chain_gather(es_chain *chain, size_t operand);

/* The result's shape. The inputs broadcast as in matrix products, and key heads may be shared. */
const char *es_chain_result_shape(const es_chain *chain, es_shape *shape);

/* Needs only the types, the depths, and the fields that are set at the start. A bias that has data
 * must be in C order. */
const char *es_chain_plan(es_chain *chain, es_plans *plans, int32_t threads);

/* Gives every operand the result's rank, which is at least 3, and its leading axes. Inputs whose
 * rows are not contiguous are copied. */
const char *es_chain_align(es_chain *chain);

/* Runs the plan on aligned operands, or on parts of them. */
es_status es_chain_run(const es_plan *plan, const es_strided operands[ES_CHAIN_OPERANDS],
                       void *workspace);

void es_chain_release(es_chain *chain);

#endif
