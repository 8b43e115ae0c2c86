/* The steps between a chain's first product and its softmax, as one bias and one mask. The bias is
 * what they make of a score of 0, and the mask is 0 where one of them drops the score. */
#include <string.h>

#include "fusion.h"

#define STRETCH 16 /* a fixed length, which compilers turn into vectors */

static void add_to_row(const es_strided *addend, const char *items, float sign, size_t keys,
                       float *bias) {
  const ptrdiff_t stride = addend->strides[addend->shape.rank - 1];
  size_t j = 0;
  for (; addend->info.type == ES_FLOAT32 && stride && j + STRETCH <= keys; j += STRETCH) {
    float some[STRETCH];
    memcpy(some, items + j * sizeof *some, sizeof some);
    for (size_t i = 0; i < STRETCH; i++) bias[j + i] += sign * some[i];
  }
  for (; j < keys; j++) bias[j] += sign * es_decode(&addend->info, items + (ptrdiff_t)j * stride);
}

static inline void fill_some(const es_step *step, const char *restrict conditions, size_t count,
                             float *restrict bias, char *restrict mask) {
  const float number = (float)step->number;
  const char fills_where = step->fills_where;
  for (size_t i = 0; i < count; i++) {
    const char keeps = (conditions[i] != 0) != fills_where;
    bias[i] = keeps ? bias[i] : number;
    mask[i] &= keeps;
  }
}

static void fill_row(const es_step *step, const char *conditions, ptrdiff_t stride, size_t keys,
                     float *bias, char *mask) {
  size_t j = 0;
  for (; stride && j + STRETCH <= keys; j += STRETCH)
    fill_some(step, conditions + j, STRETCH, bias + j, mask + j);
  for (; j < keys; j++) fill_some(step, conditions + (ptrdiff_t)j * stride, 1, bias + j, mask + j);
}

static void apply_to_row(const es_step *step, const es_strided *addend, const char *items,
                         size_t keys, float *bias, char *mask) {
  if (step->kind == ES_ADD)
    add_to_row(addend, items, (float)step->number, keys, bias);
  else
    fill_row(step, items, addend->strides[addend->shape.rank - 1], keys, bias, mask);
}

/* Converters often expand a mask to every head. */
static void drop_repeats(es_strided *addend) {
  es_shape shape = addend->shape;
  if (shape.rank < 3) return;
  for (size_t i = 0; i + 2 < shape.rank; i++) shape.sizes[i] = 1;
  const size_t size = es_stored_size(addend->info.type), matrix = es_elements(&shape) * size,
               bytes = es_elements(&addend->shape) * size;
  if (bytes && !memcmp(addend->data, addend->data + matrix, bytes - matrix))
    *addend = es_in_c_order(addend->data, addend->info, shape);
}

static const char *join(const es_path *scores, es_strided *addends, es_chain *chain) {
  es_shape shape = {0};
  const es_strided *as_it_is = NULL; /* the one addend, if nothing changes it */
  bool fills = false;
  for (size_t i = 0; i < scores->size; i++) {
    const es_step *step = &scores->steps[i];
    if (step->kind == ES_SCALE && step->number != 1) as_it_is = NULL;
    if (!addends[i].info.type) continue;
    const bool is_plain =
        step->kind == ES_ADD && step->number == 1 && addends[i].info.type == ES_FLOAT32;
    as_it_is = is_plain && !shape.rank ? &addends[i] : NULL;
    fills |= step->kind == ES_FILL;
    es_cover(&shape, &addends[i].shape);
  }
  if (as_it_is) chain->operands[ES_CHAIN_BIAS] = *as_it_is;
  if (as_it_is || !shape.rank) return NULL;

  const es_tensor_info bytes = {.type = ES_UINT8};
  const char *failure = es_chain_own(chain, ES_CHAIN_BIAS, es_allocate(es_floats, shape));
  if (!failure && fills) failure = es_chain_own(chain, ES_CHAIN_MASK, es_allocate(bytes, shape));
  if (failure) return failure;
  for (size_t i = 0; i < scores->size; i++)
    if (addends[i].info.type) es_broadcast(&addends[i], &shape);

  const size_t keys = es_size_from_end(&shape, 1), axes = shape.rank - 1;
  for (size_t row = 0, rows = es_product(&shape, axes); keys && row < rows; row++) {
    float *bias = memset((float *)chain->owned[ES_CHAIN_BIAS] + row * keys, 0, keys * sizeof *bias);
    char *mask = fills ? memset((char *)chain->owned[ES_CHAIN_MASK] + row * keys, 1, keys) : NULL;
    for (size_t i = 0; i < scores->size; i++) {
      const es_step *step = &scores->steps[i];
      if (addends[i].info.type)
        apply_to_row(step, &addends[i], es_position(&addends[i], axes, row), keys, bias, mask);
      else if (step->kind == ES_SCALE)
        for (size_t j = 0; j < keys; j++) bias[j] *= (float)step->number;
    }
  }
  return NULL;
}

const char *es_join_addends(const es_fusion *fusion, const es_strided *given, es_joined *kept,
                            es_chain *chain) {
  const es_path *scores = &fusion->paths[ES_SCORES];
  es_strided *bias = &chain->operands[ES_CHAIN_BIAS], *mask = &chain->operands[ES_CHAIN_MASK];
  if (kept->bias.data) return *bias = kept->bias, *mask = kept->mask, NULL;
  es_strided addends[ES_MAX_STEPS];
  for (size_t i = 0; i < scores->size; i++) {
    addends[i] = given[i];
    if (addends[i].info.type && scores->steps[i].kind == ES_FILL) drop_repeats(&addends[i]);
  }
  const char *failure = join(scores, addends, chain);
  if (failure || !fusion->has_constant_addends || !chain->owned[ES_CHAIN_BIAS]) return failure;
  *kept = (es_joined){*bias, *mask};
  chain->owned[ES_CHAIN_BIAS] = chain->owned[ES_CHAIN_MASK] = NULL;
  return NULL;
}
