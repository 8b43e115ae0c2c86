/* The plans that a node keeps, so that it plans once for each shape. Threads may run it at once. */
#ifndef ES_ADAPTERS_PLANS_H
#define ES_ADAPTERS_PLANS_H

#include "edgesoftmax.h"

/* A status as an adapter's functions report it: what went wrong, or NULL. */
static inline const char *es_failure(es_status status) {
  return status ? es_status_message(status) : NULL;
}

#define ES_PLAN_SLOTS 8 /* the shapes that a node remembers */
#define ES_MAX_PLAN_OPERANDS 8

typedef struct es_kept_plan es_kept_plan;

/* Start it as zeros. */
typedef struct es_plans {
  es_kept_plan *_Atomic slots[ES_PLAN_SLOTS];
  _Atomic unsigned made;
} es_plans;

/* A plan that is the caller's alone until it is returned. */
typedef struct es_borrowed_plan {
  const es_plan *plan; /* NULL for none */
  es_kept_plan *kept;
  es_kept_plan *_Atomic *slot;
} es_borrowed_plan;

/* As es_create_operands, unless a plan for the same arguments is kept. Tensors have one scale each,
 * and what the descriptor points to must be the same in every call. */
es_status es_borrow_plan(es_plans *plans, const es_descriptor *descriptor,
                         const es_operand *operands, size_t count, es_borrowed_plan *borrowed);

void es_return_plan(es_borrowed_plan *borrowed);

void es_release_plans(es_plans *plans);

#endif
