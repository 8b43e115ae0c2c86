/* A tile's products in integers, where q, k and v all have 8 bits. Scores are exact. Weights are
 * rounded to 15 or 16 bits of their block's largest, which costs at most a quarter of a step of v.
 *
 * Each lane holds a unit of PACK numbers, whose dot product is one step. They are 16-bit words, or
 * bytes where this file is compiled a second time for a CPU that has byte dot products. A weight
 * then takes two planes of bytes. */
#include "tile.h"

#ifdef SIMD_DOTS

#define PACK (sizeof(real) / sizeof(dot_item))
#define PLANES (PACK / 2)
#define LARGEST_WEIGHT (PLANES == 2 ? 65535 : 32767)

/* Stored bytes, with `flip`, as numbers from 0 to 255. */
typedef struct unsigned_bytes {
  uint8_t flip;
  int32_t zero_point;
} unsigned_bytes;

static unsigned_bytes as_unsigned(const es_tensor_info *info) {
  const uint8_t flip = info->type == ES_INT8 ? 128 : 0;
  return (unsigned_bytes){flip, info->zero_point + flip};
}

static size_t units_of(size_t depth) { return es_round_up(es_divide_up(depth, PACK), 4); }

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
 * the key, which come from the zero points. The query's follows its units, as one more line. */
static void read_queries(const key_head *h, const tile *t, real *rows) {
  const es_plan *plan = h->run->plan;
  const size_t depth = h->constants->depth, units = units_of(depth);
  unsigned_bytes q = as_unsigned(&plan->input);
  if (h->constants->query_factor < 0) q = (unsigned_bytes){(uint8_t)~q.flip, 255 - q.zero_point};
  const int32_t key_zero = as_unsigned(&es_attention_of(plan)->keys).zero_point - DOT_OFFSET;
  for (size_t i = 0; i < t->vectors * LANES; i++) {
    const char *stored = query_in(h, &h->run->q, h->q, t->first + es_min(i, t->count - 1));
    const int32_t sum =
        pack_row((const uint8_t *)stored, depth, q.flip, 0, (dot_item *)(rows + i * units));
    store_integer(line_of(t->queries, units, 0) + i,
                  key_zero * (q.zero_point * (int32_t)depth - sum));
  }
  transpose(rows, units, t->vectors * LANES, units, t->queries, TILE_LANES);
}

static real *key_terms(const constants *c, const key_block *b) {
  return b->keys + BLOCK * units_of(c->depth);
}

static void pack_keys(const key_head *h, key_block *b) {
  const es_plan *plan = h->run->plan;
  const size_t depth = h->constants->depth, units = units_of(depth);
  const ptrdiff_t stride = h->run->k.token_stride;
  const int32_t zero = as_unsigned(&plan->input).zero_point,
                query_zero = h->constants->query_factor < 0 ? 255 - zero : zero;
  const uint8_t flip = as_unsigned(&es_attention_of(plan)->keys).flip;
  real *terms = key_terms(h->constants, b);
  for (size_t j = 0; j < b->count; j++) {
    const uint8_t *stored = (const uint8_t *)h->k + (ptrdiff_t)(b->first + j) * stride;
    dot_item *row = (dot_item *)(b->rows + j * units);
    store_integer(terms + j, -query_zero * pack_row(stored, depth, flip, DOT_OFFSET, row));
  }
  transpose_keys(b->rows, units, units, b);
}

/* A unit holds one channel of PACK keys. Those past the block's end have no weight. */
static void pack_values(const key_head *h, key_block *b) {
  const size_t depth = h->constants->value_depth, pitch = padded(depth);
  const uint8_t flip = as_unsigned(&es_attention_of(h->run->plan)->values).flip;
  for (size_t j = 0; j < es_round_up(b->count, 4); j += PACK) {
    const uint8_t *rows[PACK];
    EACH (p, PACK) {
      const size_t key = b->first + es_min(j + p, b->count - 1);
      rows[p] = (const uint8_t *)h->v + (ptrdiff_t)key * h->run->v.token_stride;
    }
    dot_item *restrict units = (dot_item *)(b->value_room + j / PACK * pitch);
    for (size_t i = 0; i < depth; i++)
      EACH (p, PACK) units[i * PACK + p] = (dot_item)((rows[p][i] ^ flip) - DOT_OFFSET);
  }
  b->values = (strided_rows){(const char *)b->value_room, (ptrdiff_t)(pitch * sizeof(real))};
}

static void read_keys_and_values(const key_head *h, key_block *b) {
  pack_keys(h, b);
  pack_values(h, b);
}

typedef vdots vsums;
INLINE vdots add_product(vreal line, vreal items, size_t lane, vdots sums) {
#ifdef SIMD_LANE_PRODUCTS
  return v_dot_lane(v_bits(line), v_bits(items), lane, sums);
#else
  return (void)lane, v_dot(v_bits(line), v_bits(items), sums);
#endif
}
#if REGISTERS == 16 /* which are all taken, and no instruction both multiplies and adds */
#define PRODUCT_NEEDS_A_REGISTER
#endif
#include "multiply.h"

INLINE vbits broadcast_integer(const real *p) { return v_bits(v_set(load_as(REAL_TYPE, p, 0))); }

INLINE void score_with(size_t vectors, const constants *c, const tile *t, const key_block *b,
                       size_t count) {
  real *const query_terms = line_of(t->queries, units_of(c->depth), 0);
  const real *const terms = key_terms(c, b);
  for (size_t j = 0; j < count; j += LINES) {
    const strided_rows keys = keys_from(b, units_of(c->depth), j, 0);
    vsums sums[LINES][TILE_VECTORS];
    EACH (r, LINES) {
      const vbits term = broadcast_integer(terms + j + r);
      EACH (u, vectors) sums[r][u] = (vdots)(term + v_bits(v_load(query_terms + u * LANES)));
    }
    multiply(vectors, t->queries, keys, es_divide_up(c->depth, PACK), sums);
    real *scores = line_of(b->scores, j, 0);
    EACH (r, LINES)
      EACH (u, vectors) v_store(line_of(scores, r, u), v_from_signed((vbits)sums[r][u]));
  }
}

static void score(const key_head *h, const tile *t, const key_block *b, size_t count) {
  WITH_VECTORS(t, score_with, h->constants, t, b, count);
}

/* ROUNDER plus the nearest integer to LARGEST_WEIGHT * exp(gain * d), for d <= 0. */
INLINE vreal rounded_weight(vreal d, exp_gain gain) {
  const vreal to_base_2 = v_set(gain.to_base_2), rounder = v_set(ROUNDER + EXPONENT_BIAS);
  d = v_max(v_set(gain.floor), d);
  const vreal power = v_fma(d, to_base_2, rounder), f = v_fms(d, to_base_2, power - rounder);
  vreal p = v_set(rough_exp2_coefficients[0] * LARGEST_WEIGHT);
  EACH (i, 3) p = v_fma(p, f, v_set(rough_exp2_coefficients[i + 1] * LARGEST_WEIGHT));
  return v_fma(p, v_from_bits(v_bits(power) << FRACTION_BITS), v_set(ROUNDER));
}

INLINE vbits merge_bits(uint32_t from_low, vbits low, vbits high) {
  return (low & from_low) | (high & ~from_low);
}

/* The second plane's lines follow the first's. Returns the total of the rounded weights. */
INLINE vreal find_weights(real *scores, vreal maximum, exp_gain gain, size_t count, real *weights) {
  vreal total = v_set(0);
  for (size_t j = 0; j < count; j += 4) {
    vreal rounded[4];
    vbits w[4];
    EACH (i, 4) rounded[i] = rounded_weight(v_load(line_of(scores, j + i, 0)) - maximum, gain);
    EACH (i, 4) w[i] = v_bits(rounded[i]);
    total += ((rounded[0] - v_set(ROUNDER)) + (rounded[1] - v_set(ROUNDER))) +
             ((rounded[2] - v_set(ROUNDER)) + (rounded[3] - v_set(ROUNDER)));
    if (PLANES == 1) {
      EACH (i, 2)
        v_store(line_of(weights, j / 2 + i, 0),
                v_from_bits(merge_bits(0xffff, w[2 * i], w[2 * i + 1] << 16)));
    } else {
      const vbits even = merge_bits(0xffff, w[0], w[2] << 16),
                  odd = merge_bits(0xffff, w[1], w[3] << 16);
      v_store(line_of(weights, j / 4, 0), v_from_bits(merge_bits(0xff00ff, even >> 8, odd)));
      v_store(line_of(weights, (BLOCK + j) / 4, 0),
              v_from_bits(merge_bits(0xff00ff, even, odd << 8)));
    }
  }
  return total;
}

/* `starts` takes the values' zero point out of each sum. `factors` take a weight to a real one. */
INLINE void add_with(size_t vectors, size_t depth, const tile *t, const key_block *b, size_t count,
                     const vbits *starts, const vreal *factors) {
  for (size_t at = 0; at < depth; at += LINES) {
    vsums sums[LINES][TILE_VECTORS];
    EACH (plane, PLANES) {
      EACH (r, LINES)
        EACH (u, vectors) sums[r][u] = (vdots)(plane ? (vbits)sums[r][u] << 8 : starts[u]);
      multiply(vectors, line_of(b->weights, plane * BLOCK / 4, 0), from_item(b->values, at),
               count / PACK, sums);
    }
    real *recent = line_of(t->recent, at, 0);
    EACH (r, LINES)
      EACH (u, vectors) {
        const vreal sum = v_from_signed((vbits)sums[r][u]);
        v_store(line_of(recent, r, u), v_fma(sum, factors[u], v_load(line_of(recent, r, u))));
      }
  }
}

static void add_values(const key_head *h, const tile *t, const key_block *b, size_t count,
                       const real *maxima, size_t first_excluded) {
  (void)first_excluded;
  const constants *c = h->constants;
  const int32_t zero = as_unsigned(&es_attention_of(h->run->plan)->values).zero_point - DOT_OFFSET;
  vbits starts[TILE_VECTORS];
  vreal factors[TILE_VECTORS];
  for (size_t u = 0; u < t->vectors; u++) {
    const vreal maximum = v_load(maxima + u * LANES);
    const vreal total =
        find_weights(b->scores + u * LANES, maximum, c->exp, count, b->weights + u * LANES);
    starts[u] = (v_bits(total + v_set(ROUNDER)) - v_bits(v_set(ROUNDER))) * (uint32_t)-zero;
    /* The first plane counts 256 times. This rounding is at most 0.002 of a step. */
    if (PLANES == 2) starts[u] = (starts[u] + 128) >> 8;
    factors[u] = v_exp(maximum - v_load(t->shifts + u * LANES), c->exp);
    real *totals = line_of(t->recent, padded(c->value_depth), u);
    v_store(totals, v_fma(total, factors[u], v_load(totals)));
  }
  WITH_VECTORS(t, add_with, c->value_depth, t, b, count, starts, factors);
}

#ifdef ES_BYTE_DOTS
const products byte_products = {read_queries, read_keys_and_values, score, add_values,
                                LARGEST_WEIGHT};
#else
const products word_products = {read_queries, read_keys_and_values, score, add_values,
                                LARGEST_WEIGHT};
#endif

#endif
