#include "weights.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "adapters/common/plans.h"
#include "constants.h"

#define CACHE_LINE 64

struct es_packed {
  es_packed *next; /* in the store */
  atomic_size_t owners;
  uint64_t digest;
  es_weights weights;
  char memory[];
};

/* A constant, and how to read each of its rows. The arrays are on the heap. */
typedef struct source {
  const tfl_tensor *tensor;
  es_tensor_info info;
  size_t shape[2];
  double *scales;
  int32_t *zero_points;
  float *factors;
} source;

static uint64_t stir(uint64_t word) {
  word *= 0x9e3779b97f4a7c15u;
  return word ^ word >> 29;
}

/* One stir turns a change of the top bit into a fixed change, which the next word could undo. That
 * bit is a weight's sign, so each word is stirred twice before it joins. */
static uint64_t mix(uint64_t digest, uint64_t word) { return stir(digest ^ stir(stir(word))); }

static uint64_t digest_bytes(uint64_t digest, const void *data, size_t bytes) {
  uint64_t word;
  const char *at = data;
  for (; bytes >= sizeof word; at += sizeof word, bytes -= sizeof word)
    memcpy(&word, at, sizeof word), digest = mix(digest, word);
  word = 0;
  memcpy(&word, at, bytes);
  return mix(digest, word);
}

/* An address would not do: the delegate may serve another model that lies where the last did. */
static uint64_t digest_of(const source *s) {
  const size_t rows = s->shape[0];
  uint64_t digest = digest_bytes((uint64_t)s->info.type, s->shape, sizeof s->shape);
  digest = digest_bytes(digest, s->scales, rows * sizeof *s->scales);
  digest = digest_bytes(digest, s->zero_points, rows * sizeof *s->zero_points);
  digest = digest_bytes(digest, s->factors, rows * sizeof *s->factors);
  return digest_bytes(digest, s->tensor->data, s->tensor->bytes);
}

static bool serves_rows(int count, size_t rows) { return count == 1 || (size_t)count == rows; }

static const char *read_quantization(source *s) {
  const tfl_affine_quantization *q = s->tensor->quantization;
  const size_t rows = s->shape[0];
  if (s->tensor->quantization_type != TFL_AFFINE || !q || !q->scales || !q->zero_points ||
      !serves_rows(q->scales->size, rows) || !serves_rows(q->zero_points->size, rows) ||
      (q->scales->size > 1 && q->axis))
    return "its weights have neither one scale nor one for each output";
  for (size_t i = 0; i < rows; i++) {
    s->scales[i] = q->scales->data[q->scales->size > 1 ? i : 0];
    s->zero_points[i] = q->zero_points->data[q->zero_points->size > 1 ? i : 0];
  }
  s->info.channels = rows, s->info.channel_stride = s->shape[1];
  s->info.scales = s->scales, s->info.zero_points = s->zero_points;
  return NULL;
}

/* The matrix as floats with its factors in them, or NULL if there is no room. */
static float *multiply_rows(const source *s) {
  const size_t size = es_stored_size(s->info.type), inputs = s->shape[1];
  float *reals = calloc(s->shape[0] * inputs, sizeof *reals);
  for (size_t row = 0; reals && row < s->shape[0]; row++) {
    const es_tensor_info info = {
        .type = s->info.type, .scale = s->scales[row], .zero_point = s->zero_points[row]};
    for (size_t i = row * inputs; i < (row + 1) * inputs; i++)
      reals[i] = s->factors[row] * es_decode(&info, (const char *)s->tensor->data + i * size);
  }
  return reals;
}

static es_status pack(const source *s, bool has_factors, es_packed **packed) {
  size_t bytes;
  es_status status = es_weights_size(s->shape[0], s->shape[1], &bytes);
  if (status) return status;
  es_packed *made = malloc(sizeof *made + CACHE_LINE + bytes);
  float *reals = has_factors ? multiply_rows(s) : NULL;
  const es_operand matrix = {.size = sizeof matrix,
                             .info = reals ? &es_floats : &s->info,
                             .data = reals ? reals : s->tensor->data,
                             .rank = 2,
                             .shape = s->shape};
  status = made && (reals || !has_factors)
               ? es_pack_weights(&matrix, made->memory + -(uintptr_t)made->memory % CACHE_LINE,
                                 bytes, &made->weights)
               : ES_ERROR_MEMORY;
  free(reals);
  if (status) return free(made), status;
  *packed = made;
  return ES_OK;
}

static const char *find_or_pack(const tfl_context *context, source *s, int factors,
                                es_packed **store, es_packed **packed) {
  if (!s->scales || !s->zero_points || !s->factors) return es_failure(ES_ERROR_MEMORY);
  const char *failure = es_holds_steps(s->tensor) ? read_quantization(s) : NULL;
  if (failure) return failure;
  for (size_t i = 0; i < s->shape[0]; i++) s->factors[i] = es_row_entry(context, factors, i, 1);

  const uint64_t digest = digest_of(s);
  es_packed *found = *store;
  while (found && found->digest != digest) found = found->next;
  if (!found) {
    const es_status status = pack(s, factors != ES_NO_TENSOR, &found);
    if (status) return es_failure(status);
    found->digest = digest, found->next = *store;
    atomic_init(&found->owners, 1);
    *store = found;
  }
  atomic_fetch_add(&found->owners, 1);
  *packed = found;
  return NULL;
}

const char *es_pack_constant(const tfl_context *context, int matrix, int factors, es_packed **store,
                             es_packed **packed) {
  const tfl_tensor *t = &context->tensors[matrix];
  const size_t rows = (size_t)t->dims->data[0];
  source s = {.tensor = t,
              .info = es_info_of(t),
              .shape = {rows, (size_t)t->dims->data[1]},
              .scales = calloc(rows, sizeof *s.scales),
              .zero_points = calloc(rows, sizeof *s.zero_points),
              .factors = calloc(rows, sizeof *s.factors)};
  const char *failure = find_or_pack(context, &s, factors, store, packed);
  free(s.scales), free(s.zero_points), free(s.factors);
  return failure;
}

const es_weights *es_weights_of(const es_packed *packed) { return &packed->weights; }

void es_release_packed(es_packed *packed) {
  if (packed && atomic_fetch_sub(&packed->owners, 1) == 1) free(packed);
}

void es_release_store(es_packed *store) {
  for (es_packed *next; store; store = next) next = store->next, es_release_packed(store);
}
