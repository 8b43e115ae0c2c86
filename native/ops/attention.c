/* softmax(beta * q * k' + bias) * v. Its operands bring their own shapes with each run. */
#include "attention.h"

#include "attributes.h"
#include "runtime/isa.h"
#include "runtime/request.h"
#include "runtime/running.h"

#define BROADCAST_ROLES (ES_ROLE(ES_MASK) | ES_ROLE(ES_BIAS))

static bool is_taken(const es_tensor_info *info) {
  return info->type != ES_INT16 && !info->channels;
}

/* The plan keeps a copy, as the caller's need not outlive it. */
static es_status read_rules(es_descriptor *d, es_chain_rules *r) {
  if (!d->rules) return ES_OK;
  if (d->rules->size != sizeof *r) return ES_ERROR_STRUCT_SIZE;
  *r = *d->rules;
  d->rules = NULL;
  const bool are_valid = r->product_low < r->product_high && r->score_low < r->score_high &&
                         r->softmax_beta >= 1e-30 && r->softmax_beta <= 1e30 && !d->causal &&
                         (r->weight_high == 0 || (r->weight_high >= 0.5 && r->weight_high <= 1));
  return are_valid ? ES_OK : ES_ERROR_RULES;
}

static es_status check(es_plan *plan, const es_request *request, size_t lengths[ES_ROLES]) {
  es_descriptor *d = &plan->descriptor;
  es_attention_parameters *p = (es_attention_parameters *)&plan->parameters;
  es_status status = es_check_attributes(d, ES_TAKES_BETA | ES_TAKES_RULES);
  if (status) return status;
  if (!d->length || !d->value_depth || d->inner != 1) return ES_ERROR_DESCRIPTOR;
  if (es_max(d->length, d->value_depth) > ES_MAX_DEPTH) return ES_ERROR_TOO_LARGE;
  if (d->mode != ES_MODE_ACCURATE) return ES_ERROR_UNSUPPORTED;
  if (d->mask_keeps_bias && !es_has_role(plan, ES_BIAS)) return ES_ERROR_OPERAND;
  if (!request->infos[ES_KEYS] || !request->infos[ES_VALUES]) return ES_ERROR_OPERAND;
  status = es_read_tensor(request->infos[ES_KEYS], &p->keys);
  if (!status) status = es_read_tensor(request->infos[ES_VALUES], &p->values);
  if (status) return status;
  lengths[ES_VALUES] = lengths[ES_OUTPUT] = d->value_depth;
  const bool suit = is_taken(&plan->input) && is_taken(&p->keys) && is_taken(&p->values) &&
                    is_taken(&plan->output) &&
                    (!es_has_role(plan, ES_BIAS) || es_is_float(plan->types[ES_BIAS]));
  return suit ? read_rules(d, &p->rules) : ES_ERROR_TYPE;
}

static bool is_moderate(double factor) { return factor >= 1e-25 && factor <= 1e25; }

static bool needs_double(const es_plan *plan) {
  const es_attention_parameters *p = es_attention_of(plan);
  const double beta = plan->descriptor.beta ? fabs(plan->descriptor.beta) : 1;
  const es_role_set products = plan->roles & ~ES_ROLE(ES_BIAS);
  ES_FOR_EACH_ROLE (role, products)
    if (plan->types[role] == ES_FLOAT64) return true;
  const double gain = beta * plan->input.scale * p->keys.scale, last = es_softmax_beta(plan);
  return !is_moderate(gain) || !is_moderate(last) || !is_moderate(gain * last) ||
         !is_moderate(p->values.scale / plan->output.scale);
}

static bool choose_kernel(es_plan *plan, es_needs *needs) {
  return es_try_builds(plan, es_attention_builds, needs_double(plan), needs);
}

/* The size of the n-th axis from the end, counting from 1. An axis that is missing has size 1. */
static size_t size_of(const es_operand *operand, size_t n) {
  return n <= operand->rank ? operand->shape[operand->rank - n] : 1;
}

typedef struct layout {
  size_t rank, shape[ES_MAX_RANK]; /* last axis first */
  ptrdiff_t strides[ES_MAX_RANK];
  size_t item_size;
  es_extent extent;
} layout;

/* Checks `operand` against the queries' rank and the shape that `l` holds, and fills in the rest.
 */
static es_status read_layout(const es_operand *operand, size_t rank, layout *l) {
  const bool broadcasts = ES_ROLE(operand->role) & BROADCAST_ROLES;
  const es_status wrong_shape = operand->role == ES_MASK ? ES_ERROR_MASK : ES_ERROR_OPERAND;
  if (operand->rank > rank) return wrong_shape;
  size_t in_c_order = l->item_size;
  l->extent = (es_extent){(uintptr_t)operand->data, l->item_size};
  for (size_t i = 0; i < l->rank; i++) {
    const size_t size = size_of(operand, i + 1);
    if (size != l->shape[i] && !(broadcasts && size == 1)) return wrong_shape;
    const ptrdiff_t stride = size <= 1          ? 0
                             : operand->strides ? operand->strides[operand->rank - 1 - i]
                                                : (ptrdiff_t)in_c_order;
    size_t reach;
    if (__builtin_mul_overflow(in_c_order, size, &in_c_order) || in_c_order > PTRDIFF_MAX ||
        __builtin_mul_overflow(size - 1, stride < 0 ? -(size_t)stride : (size_t)stride, &reach) ||
        __builtin_add_overflow(l->extent.bytes, reach, &l->extent.bytes) ||
        l->extent.bytes > PTRDIFF_MAX)
      return ES_ERROR_TOO_LARGE;
    if (stride < 0) l->extent.start -= reach;
    l->strides[i] = stride;
  }
  if (!in_c_order) return l->extent.bytes = 0, ES_OK;
  if (!broadcasts && l->shape[0] > 1 && l->strides[0] != (ptrdiff_t)l->item_size)
    return ES_ERROR_OPERAND;
  return operand->data ? ES_OK : ES_ERROR_NULL;
}

static size_t magnitude(ptrdiff_t stride) { return (size_t)(stride < 0 ? -stride : stride); }

/* False only if each axis steps clear over all those that have smaller strides. */
static bool may_overlap_itself(const layout *l) {
  for (size_t i = 0; i < l->rank; i++) {
    size_t inside = l->item_size;
    for (size_t j = 0; j < l->rank; j++)
      if (j != i && magnitude(l->strides[j]) <= magnitude(l->strides[i]))
        inside += (l->shape[j] - 1) * magnitude(l->strides[j]);
    if (l->shape[i] > 1 && magnitude(l->strides[i]) < inside) return true;
  }
  return false;
}

static es_status read_operands(es_job *job, const es_operands *given) {
  const es_plan *plan = job->plan;
  const es_operand *const *of = given->of;
  const es_role_set roles = given->roles;
  ES_FOR_EACH_ROLE (role, roles)
    if (of[role]->rank && !of[role]->shape) return ES_ERROR_NULL;
  if (es_attention_of(plan)->rules.size && roles & ES_ROLE(ES_MASK) &&
      !plan->descriptor.mask_keeps_bias)
    return ES_ERROR_RULES;
  const es_operand *q = of[ES_INPUT], *k = of[ES_KEYS];
  if (q->rank < 2 || q->rank > ES_MAX_RANK) return ES_ERROR_OPERAND;
  const size_t heads = size_of(q, 3), depth = plan->descriptor.length,
               value_depth = plan->descriptor.value_depth;

  es_attention *a = job->arguments;
  a->plan = plan;
  layout l;
  l.rank = es_max(q->rank, 3);
  a->batch_rank = l.rank - 3;
  a->batches = 1;
  for (size_t i = 0; i < a->batch_rank; i++)
    a->batches *= a->batch_shape[i] = l.shape[i + 3] = size_of(q, i + 4);
  a->key_heads = size_of(k, 3);
  if (a->key_heads ? heads % a->key_heads : heads) return ES_ERROR_OPERAND;
  a->sharing = a->key_heads ? heads / a->key_heads : 0;
  a->queries = size_of(q, 2);
  a->keys = size_of(k, 2);

  const struct {
    es_role role;
    es_heads *into;
    size_t shape[3];
  } operands[] = {{ES_OUTPUT, &a->output, {value_depth, a->queries, heads}},
                  {ES_INPUT, &a->q, {depth, a->queries, heads}},
                  {ES_KEYS, &a->k, {depth, a->keys, a->key_heads}},
                  {ES_VALUES, &a->v, {value_depth, a->keys, a->key_heads}},
                  {ES_MASK, &a->mask, {a->keys, a->queries, heads}},
                  {ES_BIAS, &a->bias, {a->keys, a->queries, heads}}};
  es_extent written = {0, 0};
  for (size_t i = 0; i < sizeof operands / sizeof *operands; i++) {
    const es_role role = operands[i].role;
    es_heads *h = operands[i].into;
    h->data = NULL;
    if (!(roles & ES_ROLE(role))) continue;
    h->type = role == ES_MASK ? ES_UINT8 : plan->types[role];
    l.item_size = es_type_size(h->type);
    memcpy(l.shape, operands[i].shape, sizeof operands[i].shape);
    const es_status status = read_layout(of[role], q->rank, &l);
    if (status) return status;
    if (role == ES_OUTPUT) written = l.extent;
    if (role == ES_OUTPUT ? written.bytes && may_overlap_itself(&l) : es_overlap(written, l.extent))
      return ES_ERROR_OVERLAP;
    h->data = of[role]->data;
    h->item_stride = l.strides[0], h->token_stride = l.strides[1], h->head_stride = l.strides[2];
    memcpy(h->batch_strides, l.strides + 3, a->batch_rank * sizeof *l.strides);
  }
  job->outer = written.bytes > 0; /* the shapes say the rest */
  return job->outer && !job->workspace ? ES_ERROR_NULL : ES_OK;
}

const es_operation es_attention_operation = {.name = "attention",
                                             .reads = ES_ROLE(ES_INPUT) | ES_ROLE(ES_KEYS) |
                                                      ES_ROLE(ES_VALUES),
                                             .may_read = BROADCAST_ROLES,
                                             .writes = ES_ROLE(ES_OUTPUT),
                                             .per_run = ES_ROLE(ES_MASK),
                                             .check = check,
                                             .choose_kernel = choose_kernel,
                                             .read_operands = read_operands};
