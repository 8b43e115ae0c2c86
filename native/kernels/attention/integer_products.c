/* A tile's products in integers, where q, k and v all have 8 bits. Scores are exact. Weights are
 * rounded to 15 or 16 bits of their block's largest, which costs at most a quarter of a step of v.
 */
#include "tile.h"

#ifdef SIMD_DOTS
#include "dots.h"

/* Stored bytes, with `flip`, as numbers from 0 to 255. */
typedef struct unsigned_bytes {
  uint8_t flip;
  int32_t zero_point;
} unsigned_bytes;

static unsigned_bytes as_unsigned(const es_tensor_info *info) {
  const uint8_t flip = info->type == ES_INT8 ? 128 : 0;
  return (unsigned_bytes){flip, info->zero_point + flip};
}

/* Fills a row of whole units with the bytes less `offset`, and returns their sum. */
INLINE int32_t pack_row(const uint8_t *restrict stored, size_t depth, uint8_t flip, int offset,
                        dot_item *restrict row) {
  uint32_t sum = 0;
  for (size_t i = 0; i < depth; i++) {
    sum += (uint8_t)(stored[i] ^ flip);
    row[i] = (dot_item)((stored[i] ^ flip) - offset);
  }
  if (depth % PACK) memset(row + depth, 0, (PACK - depth % PACK) * sizeof *row);
  return (int32_t)sum - offset * (int32_t)depth;
}

static void store_integer(real *to, int32_t value) { memcpy(to, &value, sizeof value); }

/* The dot product of the packed numbers differs from the score by a term for the query and one for
 * the key, which come from the zero points. */
static void read_queries(const key_head *h, tile *t, real *rows) {
  const es_plan *plan = h->run->plan;
  const size_t depth = h->constants->depth, units = units_of(depth);
  unsigned_bytes q = as_unsigned(&plan->input);
  if (h->constants->query_factor < 0) q = (unsigned_bytes){(uint8_t)~q.flip, 255 - q.zero_point};
  const int32_t key_zero = as_unsigned(&es_attention_of(plan)->keys).zero_point - DOT_OFFSET;
  for (size_t i = 0; i < t->vectors * LANES; i++) {
    const char *stored = query_in(h, &h->run->q, h->q, t->first + es_min(i, t->count - 1));
    const int32_t sum =
        pack_row((const uint8_t *)stored, depth, q.flip, 0, (dot_item *)(rows + i * units));
    store_integer(t->packed.terms + i, key_zero * (q.zero_point * (int32_t)depth - sum));
  }
  transpose(rows, units, t->vectors * LANES, units, t->packed.units, TILE_LANES);
}

static void pack_keys(const key_head *h, key_block *b) {
  const es_plan *plan = h->run->plan;
  const size_t depth = h->constants->depth, units = units_of(depth);
  const ptrdiff_t stride = h->run->k.token_stride;
  const int32_t zero = as_unsigned(&plan->input).zero_point,
                query_zero = h->constants->query_factor < 0 ? 255 - zero : zero;
  const uint8_t flip = as_unsigned(&es_attention_of(plan)->keys).flip;
  real *terms = b->packed.terms;
  for (size_t j = 0; j < b->count; j++) {
    const uint8_t *stored = (const uint8_t *)h->k + (ptrdiff_t)(b->first + j) * stride;
    dot_item *row = (dot_item *)(b->rows + j * units);
    store_integer(terms + j, -query_zero * pack_row(stored, depth, flip, DOT_OFFSET, row));
  }
  for (size_t j = 0; j < b->count; j += PADDING)
    transpose(b->rows + j * units, units, PADDING, units, key_in(b->packed.units, units, j),
              PADDING);
}

/* A unit holds one channel of PACK keys. Those past the block's end have no weight. */
static void pack_values(const key_head *h, key_block *b) {
  const size_t depth = h->constants->value_depth, pitch = padded(depth);
  const uint8_t flip = as_unsigned(&es_attention_of(h->run->plan)->values).flip;
  for (size_t j = 0; j < b->count; j += PACK) {
    const uint8_t *rows[PACK];
    EACH (p, PACK) {
      const size_t key = b->first + es_min(j + p, b->count - 1);
      rows[p] = (const uint8_t *)h->v + (ptrdiff_t)key * h->run->v.token_stride;
    }
    dot_item *restrict units = (dot_item *)(b->value_units + j / PACK * pitch);
    for (size_t i = 0; i < depth; i++)
      EACH (p, PACK) units[i * PACK + p] = (dot_item)((rows[p][i] ^ flip) - DOT_OFFSET);
  }
}

static void read_keys_and_values(const key_head *h, key_block *b) {
  pack_keys(h, b);
  pack_values(h, b);
}

INLINE void score_with(size_t vectors, size_t depth, const tile *t, const key_block *b,
                       size_t count) {
  const packed_rows q = t->packed, k = b->packed;
  for (size_t j = 0; j < count; j += LINES) {
    vsums sums[LINES][TILE_VECTORS];
    EACH (r, LINES) {
      const vbits term = broadcast_integer(k.terms + j + r);
      EACH (u, vectors) sums[r][u] = (vdots)(term + v_bits(v_load(q.terms + u * LANES)));
    }
    multiply(vectors, q.units, keys_from(k.units, units_of(depth), j, 0), es_divide_up(depth, PACK),
             sums);
    real *scores = line_of(b->scores, j, 0);
    EACH (r, LINES)
      EACH (u, vectors) v_store(line_of(scores, r, u), v_from_signed((vbits)sums[r][u]));
  }
}

static void score(const key_head *h, const tile *t, const key_block *b, size_t count) {
  WITH_VECTORS(t, score_with, h->constants->depth, t, b, count);
}

/* Returns the total of the rounded weights. */
INLINE vreal find_weights(real *scores, vreal maximum, exp_gain gain, size_t count, real *weights) {
  vreal total = v_set(0);
  for (size_t j = 0; j < count; j += 4) {
    vreal rounded[4], powers[4];
    EACH (i, 4) rounded[i] = v_load(line_of(scores, j + i, 0)) - maximum;
    rough_exp_factors(4, rounded, powers, gain, LARGEST_WEIGHT);
    EACH (i, 4) rounded[i] = v_fma(rounded[i], powers[i], v_set(ROUNDER));
    total += store_weights(weights, j, rounded);
  }
  return total;
}

static void add_values(const key_head *h, const tile *t, const key_block *b, size_t count,
                       const real *maxima) {
  const constants *c = h->constants;
  const int32_t zero = as_unsigned(&es_attention_of(h->run->plan)->values).zero_point - DOT_OFFSET;
  vbits starts[TILE_VECTORS];
  vreal factors[TILE_VECTORS];
  for (size_t u = 0; u < t->vectors; u++) {
    const vreal maximum = v_load(maxima + u * LANES);
    const vreal total =
        find_weights(b->scores + u * LANES, maximum, c->exp, count, b->weights + u * LANES);
    starts[u] = start_of_sum(total, zero);
    factors[u] = v_exp(maximum - v_load(t->shifts + u * LANES), c->exp);
    real *totals = line_of(t->recent, padded(c->value_depth), u);
    v_store(totals, v_fma(total, factors[u], v_load(totals)));
  }
  WITH_VECTORS(t, add_units, c->value_depth, t, b, count, starts, factors);
}

const products integer_products = {read_queries, read_keys_and_values, score, add_values,
                                   LARGEST_WEIGHT};

#endif
