/* A fill so low that it leaves its keys no weight. Attention can then exclude those keys, which
 * needs no bias and skips their blocks. That holds only for moderate q, k and v, so each run looks
 * at them first. */
#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "fusion.h"

#define NO_WEIGHT 200 /* exp of minus this is 0 in float32 */
#define STRETCH 64    /* a fixed length, which compilers turn into vectors */

double es_find_low_fill(const es_graph *graph, const es_fusion *fusion, size_t *position) {
  const es_path *path = &fusion->paths[ES_SCORES];
  double fill = 0;
  size_t fills = 0;
  for (size_t i = 0; i < path->size; i++) {
    const es_step *step = &path->steps[i];
    if (step->kind == ES_ADD || step->activation ||
        es_tensor_at(graph, es_output(step->op))->type != TFL_FLOAT32)
      return 0;
    if (step->kind == ES_SCALE) fill *= step->number;
    if (step->kind == ES_FILL) fill = step->number, *position = i, fills++;
  }
  for (size_t i = 0; i < 2; i++)
    if (fusion->products[i] &&
        es_tensor_at(graph, es_output(fusion->products[i]))->type != TFL_FLOAT32)
      return 0;
  return fills == 1 && fill * fusion->rules.softmax_beta < -2 * NO_WEIGHT ? fill : 0;
}

/* Whether it holds floats, and none is NaN or larger in size than `limit`. */
static bool is_within(const tfl_tensor *t, float limit) {
  int32_t items[STRETCH], limit_bits, passes = 0;
  memcpy(&limit_bits, &limit, sizeof limit);
  for (size_t at = 0; at < t->bytes; at += sizeof items) {
    if (t->bytes - at >= sizeof items)
      memcpy(items, (const char *)t->data + at, sizeof items);
    else
      memcpy(memset(items, 0, sizeof items), (const char *)t->data + at, t->bytes - at);
    for (size_t i = 0; i < STRETCH; i++) passes |= limit_bits - (items[i] & INT32_MAX);
  }
  return t->type == TFL_FLOAT32 && passes >= 0;
}

/* No score is larger than a quarter of the fill, and no 0 * v is NaN. */
static bool are_moderate(const es_fusion *fusion, const tfl_context *context, size_t depth) {
  const double room = fmin(-fusion->low_fill / 4, 1e30 / fmax(fusion->rules.softmax_beta, 1));
  const float limit = (float)fmin(sqrt(room / ((double)depth * fabs(fusion->beta))), 1e15);
  const double beta = fabs(fusion->beta) * fusion->rules.softmax_beta;
  for (size_t i = 0; i <= ES_V; i++)
    if (!is_within(&context->tensors[fusion->paths[i].tensor], i == ES_V ? FLT_MAX : limit))
      return false;
  return beta >= 1e-20 && beta <= 1e20;
}

static bool has_any(const char *bytes, size_t count) {
  return count && (*bytes || memcmp(bytes, bytes + 1, count - 1));
}

static bool invert(es_exclusion *e) {
  const es_strided inverse = es_allocate(e->mask.info, e->mask.shape);
  if (!(e->inverse = inverse.data)) return false;
  const char *restrict from = e->mask.data;
  char *restrict to = inverse.data;
  for (size_t i = 0, count = es_elements(&inverse.shape); i < count; i++) to[i] = !from[i];
  e->mask = inverse;
  return true;
}

static bool read_mask(const es_step *fill, es_strided condition, size_t queries, size_t keys,
                      es_exclusion *e) {
  free(e->inverse);
  *e = (es_exclusion){.mask = condition};
  if (fill->fills_where && !invert(e)) return false;
  const es_shape *shape = &condition.shape;
  const size_t length = es_size_from_end(shape, 1);
  e->is_causal = length == keys && es_size_from_end(shape, 2) == queries && queries <= keys;
  for (size_t i = 0, rows = es_product(shape, shape->rank - 1); i < rows; i++) {
    const char *row = e->mask.data + i * length;
    const size_t seen = keys - queries + i % queries + 1;
    e->has_empty_row |= !has_any(row, length);
    e->is_causal = e->is_causal && !memchr(row, 0, seen) && !has_any(row + seen, keys - seen);
  }
  return e->is_read = true;
}

bool es_exclude_keys(const es_fusion *fusion, const tfl_context *context, const es_strided *addends,
                     es_exclusion *e, es_chain *chain) {
  const es_shape *q = &chain->operands[ES_Q].shape;
  const size_t queries = es_size_from_end(q, 2),
               keys = es_size_from_end(&chain->operands[ES_K].shape, 2);
  /* For a few queries, the look at k and v would cost more than the bias. */
  if (!fusion->low_fill || !keys || (queries <= ES_FEW_QUERIES && !fusion->clears_weights))
    return false;
  if (!(e->is_read && fusion->has_constant_addends) &&
      !read_mask(&fusion->paths[ES_SCORES].steps[fusion->fill], addends[fusion->fill], queries,
                 keys, e))
    return false;
  /* Where all keys have the fill they share the weight, unless that is cleared. */
  if ((e->has_empty_row && !fusion->clears_weights) ||
      !are_moderate(fusion, context, es_size_from_end(q, 1)))
    return false;
  chain->beta *= chain->rules.softmax_beta;
  chain->rules = (es_chain_rules){0};
  chain->causal = e->is_causal;
  if (!e->is_causal) chain->operands[ES_CHAIN_MASK] = e->mask;
  return true;
}

/* One row or one matrix of an aligned operand. */
static es_strided part_of(const es_strided *t, size_t index, bool is_matrix) {
  const size_t rank = t->shape.rank;
  return (es_strided){es_position(t, rank - 1 - is_matrix, index),
                      t->info,
                      {2, {is_matrix ? t->shape.sizes[rank - 2] : 1, t->shape.sizes[rank - 1]}},
                      {t->strides[rank - 2], t->strides[rank - 1]}};
}

static void clear_values(const es_strided *mask, const es_strided *values) {
  const size_t depth = values->shape.sizes[1];
  for (size_t j = 0; j < values->shape.sizes[0]; j++) {
    float *value = (float *)values->data + j * depth;
    if (mask->data[(ptrdiff_t)j * mask->strides[1]]) continue;
    for (size_t i = 0; i < depth; i++) value[i] *= 0; /* which keeps NaN, as a weight of 0 does */
  }
}

es_status es_run_with_cleared_weights(es_chain *chain, void *workspace) {
  es_strided *operands = chain->operands, parts[ES_CHAIN_OPERANDS];
  const es_shape *y = &operands[ES_Y].shape;
  for (size_t i = ES_K; i <= ES_V; i++) {
    es_shape shape = operands[i].shape;
    shape.sizes[shape.rank - 3] = es_size_from_end(y, 3);
    es_broadcast(&operands[i], &shape);
  }
  const es_strided values = es_allocate(es_floats, part_of(&operands[ES_V], 0, true).shape);
  es_status status = values.data ? ES_OK : ES_ERROR_MEMORY;
  for (size_t row = 0; !status && row < es_product(y, y->rank - 1); row++) {
    for (size_t i = 0; i < ES_CHAIN_OPERANDS; i++) {
      const bool is_matrix = i == ES_K || i == ES_V;
      parts[i] = part_of(&operands[i], is_matrix ? row / es_size_from_end(y, 2) : row, is_matrix);
    }
    es_copy(&parts[ES_V], &values);
    clear_values(&parts[ES_CHAIN_MASK], &values);
    parts[ES_V] = values;
    status = es_chain_run(chain->borrowed.plan, parts, workspace);
  }
  free(values.data);
  return status;
}
