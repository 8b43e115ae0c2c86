/* Moving attention's operands between their tensors and rows of reals. */
#include "attention.h"

static const char *start_of(const es_attention *a, const es_heads *operand, size_t batch,
                            size_t head) {
  if (!operand->data) return NULL;
  ptrdiff_t offset = (ptrdiff_t)head * operand->head_stride;
  for (size_t axis = 0; axis < a->batch_rank; batch /= a->batch_shape[axis++])
    offset += (ptrdiff_t)(batch % a->batch_shape[axis]) * operand->batch_strides[axis];
  return operand->data + offset;
}

key_head key_head_at(const es_attention *a, size_t number) {
  const size_t batch = number / a->key_heads, head = number % a->key_heads,
               first_query_head = head * a->sharing;
  const char *mask = start_of(a, &a->mask, batch, first_query_head);
  const bool clears = a->plan->descriptor.mask_keeps_bias;
  return (key_head){.run = a,
                    .constants = a->plan->state,
                    .queries = a->queries * a->sharing,
                    .k = start_of(a, &a->k, batch, head),
                    .v = start_of(a, &a->v, batch, head),
                    .q = start_of(a, &a->q, batch, first_query_head),
                    .mask = clears ? NULL : mask,
                    .clearing_mask = clears ? mask : NULL,
                    .bias = start_of(a, &a->bias, batch, first_query_head),
                    .output = start_of(a, &a->output, batch, first_query_head)};
}

INLINE void decode_vector(es_type type, const char *stored, size_t i, real zero, real *to) {
  const vreal v = v_load_as(type, stored, i);
  v_store(to + i, es_is_quantized(type) ? v - v_set(zero) : v);
}

/* A row's last vector overlaps the one before it. */
INLINE void decode_as(es_type type, strided_rows from, size_t rows, size_t depth, real zero,
                      real *to) {
  const size_t pitch = padded(depth), whole = depth / LANES * LANES;
  for (size_t row = 0; row < rows; row++, to += pitch) {
    const char *stored = from.data + (ptrdiff_t)row * from.stride;
    if (depth < pitch)
      EACH (u, PADDING / LANES) v_store(to + pitch - PADDING + u * LANES, v_set(0));
    EACH_VECTOR (i, whole) decode_vector(type, stored, i, zero, to);
    if (whole && whole < depth) decode_vector(type, stored, depth - LANES, zero, to);
    for (size_t i = 0; !whole && i < depth; i++) to[i] = load_as(type, stored, i) - zero;
  }
}

static void decode(es_type type, strided_rows from, size_t rows, size_t depth, real zero,
                   real *to) {
  switch (type) {
#define DECODE(name, constant)                                                                     \
  case constant: decode_as(constant, from, rows, depth, zero, to); break;
    EACH_STORED_TYPE(DECODE)
  }
}

strided_rows read_block(const key_head *h, es_role role, size_t first, size_t count, real *buffer) {
  const es_plan *plan = h->run->plan;
  const bool is_key = role == ES_KEYS;
  const es_tensor_info *info =
      is_key ? &es_attention_of(plan)->keys : &es_attention_of(plan)->values;
  const size_t depth = is_key ? h->constants->depth : h->constants->value_depth;
  const strided_rows stored = stored_block(h, role, first);
  if (info->type == REAL_TYPE && depth == padded(depth)) return stored;
  decode(info->type, stored, count, depth, (real)info->zero_point, buffer);
  return (strided_rows){(const char *)buffer, (ptrdiff_t)(padded(depth) * sizeof(real))};
}

void read_query(const key_head *h, size_t query, real *row) {
  const es_tensor_info *info = &h->run->plan->input;
  const constants *c = h->constants;
  const strided_rows stored = {query_in(h, &h->run->q, h->q, query), 0};
  decode(info->type, stored, 1, c->depth, (real)info->zero_point, row);
  if (c->query_factor != 1)
    EACH_VECTOR (i, c->depth) v_store(row + i, v_load(row + i) * v_set(c->query_factor));
}

/* `count` items side by side: the operand's own, or else a copy in `buffer`. */
INLINE const char *read_items(const key_head *h, const es_heads *operand, const char *start,
                              size_t query, size_t first, size_t count, char *buffer) {
  const size_t size = es_type_size(operand->type);
  const char *items = query_in(h, operand, start, query) + (ptrdiff_t)first * operand->item_stride;
  if (operand->item_stride == (ptrdiff_t)size) return items;
  for (size_t i = 0; i < count; i++)
    memcpy(buffer + i * size, items + (ptrdiff_t)i * operand->item_stride, size);
  return buffer;
}

/* A finite float64 stays finite, so that it excludes nothing. */
static void narrow_bias(const char *stored, size_t count, real *addends) {
  for (size_t i = 0; i < count; i++) {
    double bias;
    memcpy(&bias, stored + i * sizeof bias, sizeof bias);
    addends[i] = (real)(isfinite(bias) && fabs(bias) > REAL_MAX ? copysign(REAL_MAX, bias) : bias);
  }
}

static void read_bias(const key_head *h, size_t query, size_t first, size_t count, real *addends) {
  const es_heads *bias = &h->run->bias;
  char buffer[BLOCK * sizeof(double)];
  const char *stored = read_items(h, bias, h->bias, query, first, count, buffer);
  if (bias->type == REAL_TYPE) {
    memcpy(addends, stored, count * sizeof(real));
  } else if (es_type_size(bias->type) > sizeof(real)) {
    narrow_bias(stored, count, addends);
  } else {
    decode(bias->type, (strided_rows){stored, 0}, 1, count, 0, addends);
    for (size_t i = count; i < padded(count); i++) addends[i] = -INFINITY;
  }
}

void read_addends(const key_head *h, size_t query, size_t first, size_t count, real *addends) {
  if (count < BLOCK)
    EACH (i, BLOCK / LANES) v_store(addends + i * LANES, v_set(-INFINITY));
  if (h->bias)
    read_bias(h, query, first, count, addends);
  else
    memset(addends, 0, count * sizeof(real));
  if (!h->mask) return;
  char buffer[BLOCK];
  const uint8_t *keep =
      (const uint8_t *)read_items(h, &h->run->mask, h->mask, query, first, count, buffer);
  size_t i = 0;
  for (; i + LANES <= count; i += LANES)
    v_store(addends + i, v_select(v_zero_bytes(keep + i), v_set(-INFINITY), v_load(addends + i)));
  for (; i < count; i++) addends[i] = keep[i] ? addends[i] : -INFINITY;
}

INLINE void encode_as(es_type type, const real *row, size_t depth, void *to) {
  size_t i = 0;
  for (; es_is_quantized(type) && i + BUNDLE_LANES <= depth; i += BUNDLE_LANES) {
    vreal v[BUNDLE];
    EACH (u, BUNDLE) v[u] = v_load(row + i + u * LANES);
    v_store_bundle_as(type, to, i, v);
  }
  for (; i + LANES <= depth; i += LANES) v_store_as(type, to, i, v_load(row + i));
  if (i && i < depth)
    v_store_as(type, to, depth - LANES, v_load(row + depth - LANES));
  else
    for (; i < depth; i++) store_as(type, to, i, row[i]);
}

void write_result(const key_head *h, size_t query, const real *row) {
  void *to = (void *)query_in(h, &h->run->output, h->output, query);
  switch (h->run->output.type) {
#define ENCODE(name, constant)                                                                     \
  case constant: encode_as(constant, row, h->constants->value_depth, to); break;
    EACH_STORED_TYPE(ENCODE)
  }
}

void clamp_weight(const key_head *h, size_t key, real weight, real *row) {
  const constants *c = h->constants;
  if (!(weight > c->rules.weight_high)) return;
  real buffer[ES_MAX_DEPTH];
  const char *value = read_block(h, ES_VALUES, key, 1, buffer).data;
  const vreal gain = v_set((c->rules.weight_high - weight) * c->output_gain);
  EACH_VECTOR (i, c->value_depth)
    v_store(row + i, v_fma(gain, v_load_as(REAL_TYPE, value, i), v_load(row + i)));
}

void write_cleared_result(const key_head *h, size_t query, real *row) {
  const constants *c = h->constants;
  real buffer[ES_MAX_DEPTH];
  EACH_VECTOR (i, c->value_depth) v_store(row + i, v_set(c->output_zero));
  for (size_t key = 0; key < h->run->keys; key++) { /* 0 times a value may be NaN */
    const char *value = read_block(h, ES_VALUES, key, 1, buffer).data;
    EACH_VECTOR (i, c->value_depth)
      v_store(row + i, v_fma(v_set(0), v_load_as(REAL_TYPE, value, i), v_load(row + i)));
  }
  write_result(h, query, row);
}
