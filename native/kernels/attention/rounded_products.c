/* A tile's products in integers, where floats may be rounded as they are read. Each query, key and
 * value has a scale of its own, so none can disturb another. A value's scale goes into its weight.
 *
 * A row is unusual if it is not finite, or so large or small that its scale could overflow or
 * vanish. Its products alone are done in reals. */
#include "tile.h"

#ifdef SIMD_DOTS
#include "dots.h"
#include "kernels/hadamard.h"

#define IN_BYTES (PACK == 4)

/* Words have room for more than 8 bits, until ES_MAX_DEPTH or BLOCK products overflow 32. */
#define LARGEST_STEP (IN_BYTES ? 127 : 2047)
#define LARGEST_VALUE_STEP (IN_BYTES ? 127 : 1023)

/* The zero points that the dot products of bytes need. */
#define QUERY_ZERO (IN_BYTES ? 128 : 0)
#define KEY_ZERO (IN_BYTES ? 128 - DOT_OFFSET : 0) /* and the values' */

/* A row's size is its largest magnitude. A usual one is 0, or lies between these. */
#define SMALLEST_SIZE 0x1p-40f
#define LARGEST_SIZE 0x1p40f

/* NaN if it is unusual. */
INLINE vreal if_usual(vreal size) {
  const vreal limited = v_min(v_set(LARGEST_SIZE), v_max(v_set(SMALLEST_SIZE), size));
  return v_select(v_equal(v_clear(v_equal(size, v_set(0)), limited), size), size, v_set(NAN));
}

INLINE bool has_nan(vreal v) { return v_count(v_equal(v, v)) < LANES; }

/* Bytes are too coarse for a row with outliers, so queries and keys are rotated alike. The rotation
 * takes groups of 16, 32 or 64 channels, and multiplies each score by that number. */
static size_t rotated_together(size_t depth) {
  return padded(depth) % 64 == 0 ? 64 : padded(depth) % 32 == 0 ? 32 : 16;
}

/* The stages between `count` sets of eight lines. */
INLINE void rotate_sets(size_t count, real *lines) {
  for (size_t i = 0; i < 8; i++) {
    vreal v[8];
    EACH (set, count) v[set] = v_load(lines + (8 * set + i) * LANES);
    hadamard_across(count, v);
    EACH (set, count) v_store(lines + (8 * set + i) * LANES, v[set]);
  }
}

/* Into lines of one vector. Without the signs, a row's offset would gather in one channel. */
INLINE void rotate(const real *lines, size_t pitch, size_t depth, real *to) {
  static const real signs[64] = {1,  -1, 1,  1,  -1, -1, -1, 1,  -1, 1,  1,  1,  1,  -1, -1, -1,
                                 -1, -1, 1,  -1, 1,  1,  1,  1,  -1, 1,  -1, -1, 1,  -1, 1,  1,
                                 1,  1,  -1, 1,  1,  -1, 1,  -1, -1, -1, -1, 1,  1,  1,  1,  -1,
                                 1,  -1, -1, -1, 1,  -1, 1,  1,  1,  1,  -1, -1, -1, -1, -1, 1};
  for (size_t at = 0; at < padded(depth); at += 8) {
    vreal v[8];
    EACH (i, 8) v[i] = v_load(lines + (at + i) * pitch) * v_set(signs[at % 64 + i]);
    hadamard_across(8, v);
    EACH (i, 8) v_store(to + (at + i) * LANES, v[i]);
  }
  const size_t together = rotated_together(depth);
  for (size_t at = 0; at < depth; at += together)
    together == 64   ? rotate_sets(8, to + at * LANES)
    : together == 32 ? rotate_sets(4, to + at * LANES)
                     : rotate_sets(2, to + at * LANES);
}

/* A rotation fills the padding too. */
static size_t rounded_depth(const constants *c) { return IN_BYTES ? padded(c->depth) : c->depth; }

typedef struct rounded_rows {
  vreal scales; /* NaN for an unusual row */
  vbits sums;   /* of each row's steps, without the zero point */
} rounded_rows;

/* Rounds a vector of rows, one in each lane. Their lines, and those of `units`, are `pitch` apart.
 */
INLINE rounded_rows round_rows(const constants *c, const real *lines, size_t pitch, real zero_point,
                               real *room, real *units) {
  const size_t depth = es_round_up(rounded_depth(c), 4), line_pitch = IN_BYTES ? LANES : pitch;
  if (IN_BYTES) rotate(lines, pitch, c->depth, room), lines = room;
  vreal sizes[4] = {0};
  for (size_t at = 0; at < depth; at += 4)
    EACH (i, 4) sizes[i] = v_max_magnitude(v_load(lines + (at + i) * line_pitch), sizes[i]);
  EACH (i, 3) sizes[0] = v_max_magnitude(sizes[i + 1], sizes[0]);
  const vreal factor = v_set(LARGEST_STEP) / v_max(v_set(SMALLEST_SIZE), sizes[0]),
              rounder = v_set(ROUNDER + zero_point);
  vbits sums = v_bits(rounder) * -(uint32_t)depth;
  for (size_t at = 0; at < depth; at += 4) {
    vreal rounded[4];
    EACH (i, 4) rounded[i] = v_fma(v_load(lines + (at + i) * line_pitch), factor, rounder);
    EACH (i, 4) sums += v_bits(rounded[i]);
    EACH (i, 4 / PACK) v_store(units + (at / PACK + i) * pitch, unit_of(rounded + i * PACK));
  }
  return (rounded_rows){if_usual(sizes[0]) * v_set(1.0f / LARGEST_STEP), sums};
}

static void read_queries(const key_head *h, tile *t, real *rows) {
  const constants *c = h->constants;
  const real gain = IN_BYTES ? 1.0f / (real)rotated_together(c->depth) : 1;
  real_products.read_queries(h, t, rows);
  t->packed.has_unusual = false;
  EACH_VECTOR (i, t->count) {
    const rounded_rows r =
        round_rows(c, t->queries + i, TILE_LANES, QUERY_ZERO, rows, t->packed.units + i);
    const vbits sums = r.sums + (uint32_t)(QUERY_ZERO * rounded_depth(c));
    v_store(t->packed.terms + i, v_from_bits(sums * (uint32_t)-KEY_ZERO));
    v_store(t->packed.scales + i, r.scales * v_set(gain));
    t->packed.has_unusual |= has_nan(r.scales);
  }
}

static void round_keys(const constants *c, key_block *b) {
  b->packed.has_unusual = false;
  EACH_VECTOR (j, es_round_up(b->count, LINES)) {
    const rounded_rows r =
        round_rows(c, key_in(b->keys, padded(c->depth), j), PADDING, KEY_ZERO, b->rows,
                   key_in(b->packed.units, units_of(rounded_depth(c)), j));
    v_store(b->packed.terms + j, v_from_bits(r.sums * (uint32_t)-QUERY_ZERO));
    v_store(b->packed.scales + j, r.scales);
    b->packed.has_unusual |= has_nan(r.scales);
  }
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
        rounded[r] = v_fma(v_load_as(REAL_TYPE, rows[r], i), factors[r], v_set(ROUNDER + KEY_ZERO));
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

/* Replaces the scores that an unusual query or key has made NaN. */
static void score_unusual(const key_head *h, const tile *t, const key_block *b, size_t count) {
  key_block in_reals = *b;
  in_reals.scores = b->rows;
  real_products.score(h, t, &in_reals, count);
  for (size_t j = 0; j < count; j++)
    for (size_t u = 0; u < t->vectors; u++) {
      real *line = line_of(b->scores, j, u);
      const vreal z = v_load(line);
      v_store(line, v_select(v_equal(z, z), z, v_load(line_of(in_reals.scores, j, u))));
    }
}

static void score(const key_head *h, const tile *t, const key_block *b, size_t count) {
  WITH_VECTORS(t, score_units, IN_BYTES, true, rounded_depth(h->constants), t, b, count);
  if (t->packed.has_unusual || b->packed.has_unusual) score_unusual(h, t, b, count);
}

static void add_unusual_value(const constants *c, const tile *t, const key_block *b, size_t key) {
  for (size_t u = 0; u < t->vectors; u++) {
    const vreal z = v_load(line_of(b->scores, key, u));
    const vmask excluded = v_equal(z, v_set(c->rules.apply ? NAN : -INFINITY));
    if (v_count(excluded) == LANES) continue;
    vreal power;
    const vreal fraction = rough_exp_factors(z - v_load(t->shifts + u * LANES), c->exp, 1, &power);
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
    EACH (i, 4)
      terms[i] = rough_exp_factors(v_load(line_of(scores, j + i, u)) - shift, gain, 1, powers + i);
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
                       const real *maxima, size_t first_excluded) {
  (void)maxima, (void)first_excluded;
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
    starts[u] = start_of_sum(total, KEY_ZERO);
    factors[u] = largest * v_set(1.0f / (LARGEST_WEIGHT * LARGEST_VALUE_STEP));
  }
  WITH_VECTORS(t, add_units, c->value_depth, t, b, count, starts, factors);
  for (size_t j = 0; b->unusual_values && j < count; j++)
    if (b->unusual_values >> j & 1) add_unusual_value(c, t, b, j);
}

const products rounded_products = {read_queries, read_keys_and_values, score, add_values, 1, 0, 0};

#endif
