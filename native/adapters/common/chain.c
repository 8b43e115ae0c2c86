#include "chain.h"

#include <stdlib.h>
#include <string.h>

const char *es_chain_own(es_chain *chain, size_t operand, es_strided allocated) {
  if (!allocated.data) return es_failure(ES_ERROR_MEMORY);
  free(chain->owned[operand]);
  chain->owned[operand] = allocated.data;
  chain->operands[operand] = allocated;
  return NULL;
}

const char *es_chain_gather(es_chain *chain, size_t operand) {
  const es_strided *t = &chain->operands[operand], copy = es_allocate(t->info, t->shape);
  if (copy.data) es_copy(t, &copy);
  return es_chain_own(chain, operand, copy);
}

static es_shape with_size_from_end(es_shape shape, size_t n, size_t size) {
  if (n <= shape.rank) shape.sizes[shape.rank - n] = size;
  return shape;
}

static size_t key_heads_of(const es_chain *chain) {
  const size_t heads = es_size_from_end(&chain->operands[ES_K].shape, 3);
  return heads == 1 ? es_size_from_end(&chain->operands[ES_V].shape, 3) : heads;
}

const char *es_chain_result_shape(const es_chain *chain, es_shape *shape) {
  const es_shape *q = &chain->operands[ES_Q].shape, *k = &chain->operands[ES_K].shape,
                 *v = &chain->operands[ES_V].shape;
  if (q->rank < 2 || k->rank < 2 || v->rank < 2) return "q, k and v need two axes or more";
  if (es_size_from_end(q, 1) != es_size_from_end(k, 1)) return "q and k differ in depth";
  const size_t keys = es_size_from_end(v, 2), heads = es_size_from_end(q, 3);
  es_shape key_heads = with_size_from_end(with_size_from_end(*k, 2, 1), 1, es_size_from_end(k, 2));
  const es_shape value_heads = with_size_from_end(with_size_from_end(*v, 2, 1), 1, keys);
  if (!es_cover(&key_heads, &value_heads)) return "k and v differ in their heads or their keys";
  if (key_heads_of(chain) && heads && heads % key_heads_of(chain) == 0)
    key_heads = with_size_from_end(key_heads, 3, 1);

  *shape = with_size_from_end(*q, 1, 1);
  if (!es_cover(shape, &key_heads)) return "the leading axes of q do not fit those of k and v";
  if (!es_cover(shape, &chain->operands[ES_CHAIN_BIAS].shape) ||
      !es_cover(shape, &chain->operands[ES_CHAIN_MASK].shape) || es_size_from_end(shape, 1) != keys)
    return "the bias or the mask does not fit the scores";
  *shape = with_size_from_end(*shape, 1, es_size_from_end(v, 1));
  return NULL;
}

static size_t list_operands(const es_strided from[ES_CHAIN_OPERANDS], es_operand *to) {
  static const es_role roles[] = {ES_INPUT, ES_KEYS, ES_VALUES, ES_BIAS, ES_MASK, ES_OUTPUT};
  size_t count = 0;
  for (size_t i = 0; i < ES_CHAIN_OPERANDS; i++)
    if (from[i].info.type)
      to[count++] = (es_operand){.size = sizeof *to,
                                 .role = roles[i],
                                 .info = i == ES_CHAIN_MASK ? NULL : &from[i].info,
                                 .data = from[i].data,
                                 .rank = from[i].shape.rank,
                                 .shape = from[i].shape.sizes,
                                 .strides = from[i].strides};
  return count;
}

/* Exporters write a mask even where it hides nothing. One look at it spares one for each head. */
static void drop_bias_of_zeros(es_chain *chain) {
  enum { STRETCH = 64 }; /* a fixed length, which compilers turn into vectors */
  es_strided *bias = &chain->operands[ES_CHAIN_BIAS];
  if (!bias->data || chain->operands[ES_CHAIN_MASK].info.type) return;
  const size_t bytes = es_elements(&bias->shape) * sizeof(float);
  for (size_t at = 0; at < bytes; at += STRETCH * sizeof(float)) {
    uint32_t items[STRETCH], any_bits = 0;
    if (bytes - at >= sizeof items)
      memcpy(items, bias->data + at, sizeof items);
    else
      memcpy(memset(items, 0, sizeof items), bias->data + at, bytes - at);
    for (size_t i = 0; i < STRETCH; i++) any_bits |= items[i];
    if (any_bits << 1) return; /* all but the sign */
  }
  *bias = (es_strided){0};
}

const char *es_chain_plan(es_chain *chain, es_plans *plans, int32_t threads) {
  drop_bias_of_zeros(chain);
  const es_descriptor descriptor = {.size = sizeof descriptor,
                                    .op = ES_ATTENTION,
                                    .length = es_size_from_end(&chain->operands[ES_Q].shape, 1),
                                    .value_depth =
                                        es_size_from_end(&chain->operands[ES_V].shape, 1),
                                    .inner = 1,
                                    .beta = chain->beta,
                                    .threads = threads,
                                    .allows_zero_beta = 1,
                                    .causal = chain->causal,
                                    .int8 = chain->int8,
                                    .rules = chain->rules.size ? &chain->rules : NULL,
                                    .mask_keeps_bias = chain->operands[ES_CHAIN_MASK].info.type &&
                                                       chain->operands[ES_CHAIN_BIAS].info.type};
  es_operand operands[ES_CHAIN_OPERANDS];
  const size_t count = list_operands(chain->operands, operands);
  return es_failure(es_borrow_plan(plans, &descriptor, operands, count, &chain->borrowed));
}

const char *es_chain_align(es_chain *chain) {
  es_shape result = {.rank = 3, .sizes = {1, 1, 1}};
  es_cover(&result, &chain->operands[ES_Y].shape);
  const size_t key_heads = key_heads_of(chain),
               keys = es_size_from_end(&chain->operands[ES_V].shape, 2);
  for (size_t i = 0; i < ES_CHAIN_OPERANDS; i++) {
    es_strided *t = &chain->operands[i];
    const char *failure =
        i <= ES_V && !es_has_contiguous_rows(t) ? es_chain_gather(chain, i) : NULL;
    if (failure) return failure;
    const bool is_addend = i == ES_CHAIN_BIAS || i == ES_CHAIN_MASK;
    es_shape shape =
        with_size_from_end(result, 1, is_addend ? keys : es_size_from_end(&t->shape, 1));
    if (i == ES_K || i == ES_V)
      shape = with_size_from_end(with_size_from_end(shape, 2, keys), 3, key_heads);
    es_broadcast(t, &shape);
  }
  return NULL;
}

es_status es_chain_run(const es_plan *plan, const es_strided operands[ES_CHAIN_OPERANDS],
                       void *workspace) {
  es_operand listed[ES_CHAIN_OPERANDS];
  return es_run_operands(plan, 1, listed, list_operands(operands, listed), workspace);
}

void es_chain_release(es_chain *chain) {
  es_return_plan(&chain->borrowed);
  for (size_t i = 0; i < ES_CHAIN_OPERANDS; i++) free(chain->owned[i]);
}
