/* A tile's products in integers, where floats may be rounded. rounded_scores.c has the first. In
 * the second, each value's scale goes into its weight. */
#include "rounding.h"

#ifdef SIMD_DOTS
#include "dots.h"

/* Words have room for more than 8 bits, until BLOCK products overflow 32. */
#define LARGEST_VALUE_STEP (PACK == 4 ? 127 : 1023)
#define VALUE_ZERO (PACK == 4 ? 128 - DOT_OFFSET : 0)

static void read_queries(const key_head *h, tile *t, real *rows) {
  real_products.read_queries(h, t, rows);
  round_queries(h->constants, t, rows);
}

static const char *value_of(const key_block *b, size_t key) {
  return b->values.data + (ptrdiff_t)key * b->values.stride;
}

/* An unusual value gets the size 0, and so no weight among the integers. */
static void note_unusual_values(key_block *b) {
  b->unusual_values = 0;
  EACH_VECTOR (at, b->count) {
    const vreal sizes = if_usual(v_load(b->value_sizes + at));
    if (!has_nan(sizes)) continue;
    for (size_t i = 0; i < LANES; i++)
      if (isnan(sizes[i])) b->unusual_values |= (uint64_t)1 << (at + i), b->value_sizes[at + i] = 0;
  }
}

/* A unit holds one channel of PACK keys. Those past the block's end have no weight. */
static void round_values(const constants *c, key_block *b) {
  const size_t depth = c->value_depth, count = b->count;
  EACH_VECTOR (j, BLOCK) v_store(b->value_sizes + j, v_set(0));
  for (size_t j = 0; j < count; j += 4) {
    const char *rows[4];
    vreal sizes[4] = {0}, factors[4];
    EACH (r, 4) rows[r] = value_of(b, es_min(j + r, count - 1));
    EACH_VECTOR (i, depth)
      EACH (r, 4) sizes[r] = v_max_magnitude(v_load_as(REAL_TYPE, rows[r], i), sizes[r]);
    EACH (r, 4) {
      EACH (stage, __builtin_ctz(LANES))
        sizes[r] = v_max_magnitude(v_swap_lanes(sizes[r], 1u << stage), sizes[r]);
      b->value_sizes[j + r] = sizes[r][0];
      factors[r] = v_set(LARGEST_VALUE_STEP) / v_max(v_set(SMALLEST_SIZE), sizes[r]);
    }
    real *units = b->value_units + j / PACK * padded(depth);
    EACH_VECTOR (i, depth) {
      vreal rounded[4];
      EACH (r, 4)
        rounded[r] =
            v_fma(v_load_as(REAL_TYPE, rows[r], i), factors[r], v_set(ROUNDER + VALUE_ZERO));
      EACH (r, 4 / PACK) v_store(units + r * padded(depth) + i, unit_of(rounded + r * PACK));
    }
  }
  note_unusual_values(b);
}

static void read_keys_and_values(const key_head *h, key_block *b) {
  real_products.read_block(h, b);
  round_keys(h->constants, b);
  round_values(h->constants, b);
}

static void add_unusual_value(const constants *c, const tile *t, const key_block *b, size_t key) {
  for (size_t u = 0; u < t->vectors; u++) {
    const vreal z = v_load(line_of(b->scores, key, u));
    const vmask excluded = v_equal(z, v_set(c->rules.apply ? NAN : -INFINITY));
    if (v_count(excluded) == LANES) continue;
    vreal fraction = z - v_load(t->shifts + u * LANES), power;
    rough_exp_factors(1, &fraction, &power, c->exp, 1);
    for (size_t at = 0; at < c->value_depth; at++) {
      real *line = line_of(t->recent, at, u);
      const vreal value = v_set(load_as(REAL_TYPE, value_of(b, key), at)), sum = v_load(line);
      v_store(line, v_select(excluded, sum, v_fma(fraction * power, value, sum)));
    }
  }
}

/* For vector `u`: adds the terms to their total, and stores each times its value's size. Returns
 * the largest of those. An excluded key's is 0, so its value's size does not matter. */
INLINE vreal find_sized_terms(const constants *c, const tile *t, const key_block *b, size_t count,
                              size_t u) {
  const exp_gain gain = c->exp;
  const vreal shift = v_load(t->shifts + u * LANES);
  real *const scores = b->scores, *const sized = b->rows, *const sizes = b->value_sizes;
  /* This floor is far below any usual size, and keeps what follows from overflowing. */
  vreal total = v_set(0), largest = v_set(0x1p-100f);
  for (size_t j = 0; j < count; j += 4) {
    vreal terms[4], powers[4];
    EACH (i, 4) terms[i] = v_load(line_of(scores, j + i, u)) - shift;
    rough_exp_factors(4, terms, powers, gain, 1);
    EACH (i, 4) terms[i] *= powers[i];
    total += v_add_each(4, terms);
    EACH (i, 4) terms[i] *= v_set(sizes[j + i]);
    EACH (i, 4) v_store(sized + (j + i) * LANES, terms[i]);
    largest = v_max(v_max(v_max(terms[0], terms[1]), v_max(terms[2], terms[3])), largest);
  }
  real *totals = line_of(t->recent, padded(c->value_depth), u);
  v_store(totals, v_load(totals) + total);
  return largest;
}

static void add_values(const key_head *h, const tile *t, const key_block *b, size_t count,
                       const real *maxima) {
  (void)maxima;
  const constants *c = h->constants;
  real *const sized = b->rows, *const weights = b->weights;
  vbits starts[TILE_VECTORS];
  vreal factors[TILE_VECTORS];
  for (size_t u = 0; u < t->vectors; u++) {
    const vreal largest = find_sized_terms(c, t, b, count, u),
                to_weight = v_set(LARGEST_WEIGHT) / largest;
    vreal total = v_set(0);
    for (size_t j = 0; j < count; j += 4) {
      vreal rounded[4];
      EACH (i, 4) rounded[i] = v_fma(v_load(sized + (j + i) * LANES), to_weight, v_set(ROUNDER));
      total += store_weights(weights + u * LANES, j, rounded);
    }
    starts[u] = start_of_sum(total, VALUE_ZERO);
    factors[u] = largest * v_set(1.0f / LARGEST_WEIGHT / LARGEST_VALUE_STEP);
  }
  WITH_VECTORS(t, add_units, c->value_depth, t, b, count, starts, factors);
  for (size_t j = 0; b->unusual_values && j < count; j++)
    if (b->unusual_values >> j & 1) add_unusual_value(c, t, b, j);
}

const products rounded_products = {read_queries, read_keys_and_values, score_rounded, add_values,
                                   1};

#endif
