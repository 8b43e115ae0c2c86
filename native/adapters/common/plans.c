/* Borrowing a plan empties its slot. So no lock is needed, and a run that misses its plan there
 * makes a plan of its own. */
#include "plans.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* All that a plan depends on. It is compared as bytes, so its padding is zeroed. */
typedef struct plan_key {
  es_descriptor descriptor;
  struct {
    es_role role;
    es_type type;
    int32_t zero_point;
    double scale;
  } operands[ES_MAX_PLAN_OPERANDS];
  es_weights weights;
} plan_key;

struct es_kept_plan {
  plan_key key;
  es_plan *plan;
};

static void fill_key(const es_descriptor *d, const es_operand *operands, size_t count,
                     plan_key *key) {
  memset(key, 0, sizeof *key);
#define KEEP(field) key->descriptor.field = d->field
  KEEP(op), KEEP(mode), KEEP(length), KEEP(inner), KEEP(beta), KEEP(k), KEEP(threads), KEEP(isa);
  KEEP(has_ignore_index), KEEP(ignore_index), KEEP(value_depth), KEEP(causal);
  KEEP(mask_keeps_bias), KEEP(allows_zero_beta), KEEP(quotient), KEEP(int8), KEEP(activation),
      KEEP(epsilon);
  for (size_t i = 0; i < count; i++) {
    key->operands[i].role = operands[i].role;
    if (operands[i].role == ES_WEIGHTS) key->weights = *(const es_weights *)operands[i].data;
    const es_tensor_info *info = operands[i].info;
    if (!info) continue;
    key->operands[i].type = info->type;
    key->operands[i].zero_point = info->zero_point;
    key->operands[i].scale = info->scale;
  }
}

static void discard(es_kept_plan *kept) {
  if (kept) es_destroy(kept->plan);
  free(kept);
}

es_status es_borrow_plan(es_plans *plans, const es_descriptor *descriptor,
                         const es_operand *operands, size_t count, es_borrowed_plan *borrowed) {
  *borrowed = (es_borrowed_plan){0};
  if (count > ES_MAX_PLAN_OPERANDS) return ES_ERROR_OPERAND;
  plan_key key;
  fill_key(descriptor, operands, count, &key);
  for (es_kept_plan *_Atomic *slot = plans->slots; slot < plans->slots + ES_PLAN_SLOTS; slot++) {
    es_kept_plan *kept = atomic_exchange(slot, NULL);
    if (!kept) continue;
    *borrowed = (es_borrowed_plan){kept->plan, kept, slot};
    if (!memcmp(&kept->key, &key, sizeof key)) return ES_OK;
    es_return_plan(borrowed);
  }

  es_kept_plan *made = malloc(sizeof *made);
  if (!made) return ES_ERROR_MEMORY;
  memcpy(&made->key, &key, sizeof key);
  const es_status status = es_create_operands(descriptor, operands, count, NULL, 0, &made->plan);
  if (status) return discard(made), status;
  /* It will take the place of the oldest. */
  *borrowed = (es_borrowed_plan){made->plan, made, &plans->slots[plans->made++ % ES_PLAN_SLOTS]};
  return ES_OK;
}

void es_return_plan(es_borrowed_plan *borrowed) {
  if (borrowed->plan) discard(atomic_exchange(borrowed->slot, borrowed->kept));
  borrowed->plan = NULL;
}

void es_release_plans(es_plans *plans) {
  for (size_t i = 0; i < ES_PLAN_SLOTS; i++) discard(atomic_exchange(&plans->slots[i], NULL));
}
