#include "padding.h"

/* Models pad with -10000 or less. A higher addend would seldom outweigh the bound on the scores. */
#define PADDING_LIMIT (-1000)

/* Whether the query in `lane` has met only padding so far. That then shares its weight. */
static bool is_padded_query(const tile *t, addend_rows rows, size_t keys, size_t lane) {
  const real *row = rows.data + es_min(lane, rows.count - 1) * rows.pitch;
  if (!(t->shifts[lane] < PADDING_LIMIT) || row[keys - 1] == -INFINITY) return false;
  for (size_t j = 0; j < keys; j++)
    if (!(row[j] < PADDING_LIMIT)) return false;
  return true;
}

padding find_padding(const tile *t, addend_rows rows, size_t keys) {
  padding p = {keys, keys, -INFINITY};
  if (!rows.count || !(rows.data[(rows.count - 1) * rows.pitch + keys - 1] < PADDING_LIMIT))
    return p;
  /* Trying in vain would score the block twice. Padded queries lie at one end of a sequence. */
  if (is_padded_query(t, rows, keys, 0) || is_padded_query(t, rows, keys, t->count - 1)) return p;
  vreal highest = v_set(-INFINITY);
  for (size_t at = es_round_up(keys, LANES); at;) { /* addends past the last key are -inf */
    at -= LANES;
    vreal column = v_set(-INFINITY);
    for (size_t i = 0; i < rows.count; i++) {
      const vreal addends = v_load(rows.data + i * rows.pitch + at);
      column = v_max(v_select(v_equal(addends, addends), addends, v_set(0)), column);
    }
    const vmask is_low = v_less(column, v_set(PADDING_LIMIT));
    const vreal ends = v_clear(is_low, v_lane_numbers() + v_set(1));
    const real kept = v_count(is_low) == LANES ? 0 : v_reduce_max(ends);
    highest = v_select(v_less(v_lane_numbers(), v_set(kept)), highest, v_max(column, highest));
    p.first = at + (size_t)kept;
    if (kept) break;
  }
  p.highest = v_reduce_max(highest);
  return p;
}

/* The first key below `keys` that is not padding for this query, or else `keys`. */
static size_t first_unpadded(const key_head *h, size_t query, size_t keys) {
  real addends[BLOCK];
  const size_t end = es_min(keys, visible_keys(h, query));
  for (size_t first = 0; first < end; first += BLOCK) {
    const size_t count = es_min(BLOCK, end - first);
    read_addends(h, query, first, count, addends);
    for (size_t j = 0; j < count; j++)
      if (!(addends[j] < PADDING_LIMIT)) return first + j;
  }
  return keys;
}

/* It sets the order of the sums, so it depends on nothing that an excluded key holds, not even its
 * bias. */
size_t count_leading_padding(const key_head *h, size_t first, size_t end) {
  const size_t keys = visible_keys(h, end - 1);
  const size_t count = first_unpadded(h, end - 1, first_unpadded(h, first, keys));
  return count < keys ? count : 0;
}

/* Covers the squares that underflow. */
#define LEAST_SQUARE 1e-30f

/* At least the length of each row, or NaN if one is not finite or is too long to square. */
static real length_bound(const key_head *h, es_role role, size_t first, size_t count,
                         real *buffer) {
  const size_t depth = padded(role == ES_KEYS ? h->constants->depth : h->constants->value_depth);
  const strided_rows rows = read_block(h, role, first, count, buffer);
  vreal largest = v_set(LEAST_SQUARE), nans = v_set(0);
  for (size_t j = 0; j < count; j++) {
    const char *row = rows.data + (ptrdiff_t)j * rows.stride;
    vreal squares = v_set(0);
    for (size_t at = 0; at < depth; at += PADDING)
      EACH (u, PADDING / LANES) {
        const vreal v = v_load_as(REAL_TYPE, row, at + u * LANES);
        squares = v_fma(v, v, squares);
      }
    largest = v_max(squares, largest), nans += squares - squares;
  }
  return (real)sqrt(v_reduce_sum(largest + nans));
}

/* Likewise for a tile's queries. */
static real query_length_bound(const key_head *h, const tile *t) {
  const constants *c = h->constants;
  const es_tensor_info *info = &h->run->plan->input;
  if (es_is_quantized(info->type)) {
    const double steps = 127.5 + fabs(info->zero_point + (info->type == ES_INT8 ? 0.5 : -127.5));
    return (real)(steps * fabs(c->query_factor) * sqrt((double)c->depth));
  }
  vreal largest = v_set(LEAST_SQUARE), nans = v_set(0);
  for (size_t u = 0; u < t->vectors; u++) {
    vreal some[4] = {0};
    for (size_t at = 0; at < c->depth; at += 4)
      EACH (i, 4) {
        const vreal v = v_load(line_of(t->queries, at + i, u));
        some[i] = v_fma(v, v, some[i]);
      }
    const vreal squares = v_add_each(4, some);
    largest = v_max(squares, largest), nans += squares - squares;
  }
  return (real)sqrt(v_reduce_max(largest) + v_reduce_sum(nans));
}

/* By Cauchy and Schwarz. The factor covers every rounding, even that to bytes. */
static real score_bound(const key_head *h, tile *t, key_block *b, padding p) {
  if (t->length < 0) t->length = query_length_bound(h, t);
  if (p.first < b->first_measured) {
    const size_t first = b->first + p.first, count = es_min(b->first_measured, p.end) - p.first;
    const real length = length_bound(h, ES_KEYS, first, count, b->rows);
    const bool has_finite_values = es_is_quantized(h->run->v.type) ||
                                   !isnan(length_bound(h, ES_VALUES, first, count, b->rows));
    b->length = !has_finite_values ? NAN : isnan(length) || length > b->length ? length : b->length;
    b->first_measured = p.first;
  }
  return (real)1.25 * t->length * b->length;
}

/* Whether a key of this score and addend would weigh nothing. The floor counts twice, since a
 * weight may be taken against the shift or, if it is an integer, against the block's maximum. */
static bool weighs_nothing(const constants *c, const tile *t, real score, real addend,
                           const real *maxima) {
  const vreal gain = v_set(c->score_gain);
  const vreal z =
      c->rules.apply
          ? add_within(c->rules.scores, v_max(v_set(0), v_clamp(v_set(score), c->rules.products)),
                       v_set(addend), gain)
          : apply_addends(true, v_set(score), v_set(addend), gain);
  EACH_VECTOR (i, t->count) {
    const vreal highest = v_max(v_load(t->shifts + i), v_load(maxima + i));
    if (v_count(v_less(z - highest, v_set(2 * c->exp.floor))) < LANES) return false;
  }
  return true;
}

bool may_skip_padding(const key_head *h, tile *t, key_block *b, padding p, const real *maxima) {
  const constants *c = h->constants;
  if (p.highest == -INFINITY && !c->rules.apply) return true;    /* it is excluded */
  if (!weighs_nothing(c, t, 0, p.highest, maxima)) return false; /* no bound could help */
  const real bound = score_bound(h, t, b, p);
  return !isnan(bound) && weighs_nothing(c, t, bound, p.highest, maxima);
}
