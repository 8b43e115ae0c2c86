/* A tile's products in reals, for any types. */
#include "tile.h"

typedef vreal vsums;
INLINE vreal add_product(vreal line, vreal items, size_t lane, vreal sums) {
#ifdef SIMD_LANE_PRODUCTS
  return v_fma_lane(line, items, lane, sums);
#else
  return (void)lane, v_fma(line, items, sums);
#endif
}
#include "multiply.h"

/* A longer dot product is summed in chains of this length, to limit its error. The bound in
 * docs/numerics.md follows from it. */
#define DOT_CHAIN 64

static void read_queries(const key_head *h, tile *t, real *rows) {
  const constants *c = h->constants;
  const size_t pitch = padded(c->depth),
               own_pitch = pitch == c->depth ? pitch_in_place(h, &h->run->q, h->q) : 0;
  const size_t in_place = own_pitch ? t->count / LANES * LANES : 0, copied = t->count - in_place;
  if (in_place)
    transpose_times(&(real){c->query_factor}, (const real *)query_in(h, &h->run->q, h->q, t->first),
                    own_pitch, in_place, pitch, t->queries, TILE_LANES);
  for (size_t i = 0; i < copied; i++) read_query(h, t->first + in_place + i, rows + i * pitch);
  memset(rows + copied * pitch, 0, (t->vectors * LANES - t->count) * pitch * sizeof(real));
  transpose(rows, pitch, es_round_up(copied, LANES), pitch, t->queries + in_place, TILE_LANES);
}

static void read_keys_and_values(const key_head *h, key_block *b) {
  const size_t pitch = padded(h->constants->depth);
  const strided_rows keys = read_block(h, ES_KEYS, b->first, b->count, b->rows);
  const bool is_plain =
      keys.stride >= 0 && ((uintptr_t)keys.data | (uintptr_t)keys.stride) % sizeof(real) == 0;
  const size_t in_place = is_plain ? b->count / LANES * LANES : 0;
  for (size_t j = in_place; j < es_round_up(b->count, es_max(LANES, LINES)); j++)
    EACH_VECTOR (i, pitch)
      v_store(b->rows + j * pitch + i,
              j < b->count ? v_load_as(REAL_TYPE, keys.data + (ptrdiff_t)j * keys.stride, i)
                           : v_set(0));
  EACH_VECTOR (j, es_round_up(b->count, LINES)) {
    const size_t row_pitch = j < in_place ? (size_t)keys.stride / sizeof(real) : pitch;
    const real *rows = j < in_place ? (const real *)keys.data : b->rows;
    transpose(rows + j * row_pitch, row_pitch, LANES, pitch, key_in(b->keys, pitch, j), PADDING);
  }
  b->values = read_block(h, ES_VALUES, b->first, b->count, b->value_room);
}

INLINE void score_with(size_t vectors, size_t depth, const tile *t, const key_block *b,
                       size_t count) {
  for (size_t at = 0; at < depth; at += DOT_CHAIN)
    for (size_t j = 0; j < count; j += LINES) {
      const strided_rows keys = keys_from(b->keys, padded(depth), j, at);
      vreal sums[LINES][TILE_VECTORS];
      EACH (r, LINES)
        EACH (u, vectors) sums[r][u] = v_set(0);
      multiply(vectors, line_of(t->queries, at, 0), keys, es_min(DOT_CHAIN, depth - at), sums);
      real *scores = line_of(b->scores, j, 0);
      if (at)
        EACH (r, LINES)
          EACH (u, vectors) sums[r][u] += v_load(line_of(scores, r, u));
      EACH (r, LINES)
        EACH (u, vectors) v_store(line_of(scores, r, u), sums[r][u]);
    }
}

static void score(const key_head *h, const tile *t, const key_block *b, size_t count) {
  WITH_VECTORS(t, score_with, h->constants->depth, t, b, count);
}

static void find_weights(const constants *c, const tile *t, const key_block *b, size_t count) {
  const exp_gain gain = c->exp;
  real *const scores = b->scores, *const weights = b->weights;
  for (size_t u = 0; u < t->vectors; u++) {
    const vreal shift = v_load(t->shifts + u * LANES);
    vreal total = v_set(0), d[BUNDLE];
    for (size_t j = 0; j < count; j += BUNDLE) {
      EACH (i, BUNDLE) d[i] = v_load(line_of(scores, j + i, u)) - shift;
      v_exp_each(BUNDLE, d, gain);
      EACH (i, BUNDLE) v_store(line_of(weights, j + i, u), d[i]);
      total += v_add_each(BUNDLE, d);
    }
    real *totals = line_of(t->recent, padded(c->value_depth), u);
    v_store(totals, v_load(totals) + total);
  }
}

INLINE void add_with(size_t vectors, size_t depth, const tile *t, const key_block *b,
                     size_t count) {
  for (size_t at = 0; at < depth; at += LINES) {
    vreal sums[LINES][TILE_VECTORS];
    EACH (r, LINES)
      EACH (u, vectors) sums[r][u] = v_set(0);
    multiply(vectors, b->weights, from_item(b->values, at), count, sums);
    real *recent = line_of(t->recent, at, 0);
    EACH (r, LINES)
      EACH (u, vectors) v_store(line_of(recent, r, u), v_load(line_of(recent, r, u)) + sums[r][u]);
  }
}

/* The same sums, slowly, where a weight of 0 would not hide an excluded value. */
static void add_all_but_excluded(size_t depth, const tile *t, const key_block *b, size_t count) {
  for (size_t u = 0; u < t->vectors; u++)
    for (size_t at = 0; at < depth; at++) {
      vreal sum = v_set(0);
      for (size_t j = 0; j < count; j++) {
        const real value = load_as(REAL_TYPE, b->values.data + (ptrdiff_t)j * b->values.stride, at);
        const vmask excluded = v_equal(v_load(line_of(b->scores, j, u)), v_set(-INFINITY));
        sum = v_fma(v_load(line_of(b->weights, j, u)), v_clear(excluded, v_set(value)), sum);
      }
      v_store(line_of(t->recent, at, u), v_load(line_of(t->recent, at, u)) + sum);
    }
}

static void add_values(const key_head *h, const tile *t, const key_block *b, size_t count,
                       const real *maxima) {
  (void)maxima;
  const size_t depth = h->constants->value_depth;
  find_weights(h->constants, t, b, count);
  size_t finite = b->hides_values ? 0 : count;
  while (finite < count && are_finite(b->values.data + (ptrdiff_t)finite * b->values.stride, depth))
    finite++;
  if (finite < count)
    add_all_but_excluded(depth, t, b, count);
  else
    WITH_VECTORS(t, add_with, depth, t, b, count);
}

const products real_products = {read_queries, read_keys_and_values, score, add_values, 1};
