#include "row_products.h"

#define KEYS 4        /* whose dot products run side by side */
#define CHANNELS 4    /* vectors of them, likewise */
#define ROWS_AHEAD 16 /* to prefetch */
#define DOT_CHAIN (64 * LANES)

INLINE vreal load_row(es_type type, const typed_rows *x, const char *row, size_t i) {
  if (LANES > 1 && !es_is_quantized(type)) /* bytes come no quicker than they are used */
    __builtin_prefetch((const void *)((uintptr_t)row + i * es_type_size(type) +
                                      (uintptr_t)(ROWS_AHEAD * x->rows.stride)));
  const vreal v = v_load_as(type, row, i);
  return es_is_quantized(type) ? v - v_set(x->zero_point) : v;
}

#ifdef SIMD_TRANSPOSES
/* The sums of neighbouring lanes: those of `a`, then those of `b`. */
INLINE vreal add_neighbours(vreal a, vreal b) {
  real both[2 * LANES];
  vreal pair[2];
  v_store(both, a), v_store(both + LANES, b);
  v_load_pairs(both, pair);
  return pair[0] + pair[1];
}

/* Each key's lanes become a quarter as many here, and one in `finish_scores`. */
INLINE void store_scores(real *scores, size_t key, const vreal sums[KEYS]) {
  v_store(scores + key / KEYS * LANES,
          add_neighbours(add_neighbours(sums[0], sums[1]), add_neighbours(sums[2], sums[3])));
}

static void finish_scores(real *scores) {
  for (size_t count = SCORE_ROOM / 2; count >= BLOCK; count /= 2)
    EACH_VECTOR (i, count)
      v_store(scores + i, add_neighbours(v_load(scores + 2 * i), v_load(scores + 2 * i + LANES)));
}
#else
INLINE void store_scores(real *scores, size_t key, const vreal sums[KEYS]) {
  EACH (r, KEYS) scores[key + r] = v_reduce_sum(sums[r]);
}

static void finish_scores(real *scores) { (void)scores; }
#endif

INLINE void score_as(es_type type, size_t count, const real *queries, const typed_rows *given,
                     real *scores) {
  const typed_rows keys = *given; /* a copy, which the stores cannot alias */
  for (size_t j = 0; j < BLOCK; j += KEYS) {
    const char *rows[KEYS];
    vreal totals[QUERIES_AT_ONCE][KEYS], sums[QUERIES_AT_ONCE][KEYS];
    EACH (r, KEYS) {
      rows[r] = keys.rows.data + (ptrdiff_t)es_min(j + r, keys.count - 1) * keys.rows.stride;
      EACH (n, count) sums[n][r] = totals[n][r] = v_set(0);
    }
    for (size_t i = 0; j < keys.count && i < keys.depth; i += LANES) {
      EACH (r, KEYS) {
        const vreal key = load_row(type, &keys, rows[r], i);
        EACH (n, count) sums[n][r] = v_fma(v_load(queries + n * keys.depth + i), key, sums[n][r]);
      }
      if (DOT_CHAIN < ES_MAX_DEPTH &&
          (i + LANES) % DOT_CHAIN == 0) /* few lanes would make the chains too long */
        EACH (r, KEYS)
          EACH (n, count) totals[n][r] += sums[n][r], sums[n][r] = v_set(0);
    }
    EACH (n, count) {
      if (DOT_CHAIN < ES_MAX_DEPTH)
        EACH (r, KEYS) sums[n][r] += totals[n][r];
      store_scores(scores + n * SCORE_ROOM, j, sums[n]);
    }
  }
}

INLINE void weigh_channels(es_type type, size_t count, size_t vectors, const real *weights,
                           const typed_rows *values, size_t at, real *to) {
  vreal sums[QUERIES_AT_ONCE][CHANNELS];
  EACH (n, count)
    EACH (u, vectors) sums[n][u] = v_set(0);
  const bool lacks_register = es_is_quantized(type) && count * (vectors + 1) + 2 > REGISTERS;
  real zero_points[LANES];
  v_store(zero_points, v_set(values->zero_point));
  for (size_t j = 0; j < values->count; j++) {
    const char *row =
        values->rows.data + (ptrdiff_t)j * values->rows.stride + at * es_type_size(type);
    EACH (u, vectors) {
      const vreal value = lacks_register ? v_load_as(type, row, u * LANES) -
                                               v_load_anew(&(const real *){zero_points}, 0)
                                         : load_row(type, values, row, u * LANES);
      EACH (n, count) sums[n][u] = v_fma(v_set(weights[n * SCORE_ROOM + j]), value, sums[n][u]);
    }
  }
  EACH (n, count)
    EACH (u, vectors) v_store(to + n * values->depth + at + u * LANES, sums[n][u]);
}

INLINE void weigh_as(es_type type, size_t count, const real *weights, const typed_rows *values,
                     real *sums) {
  size_t at = 0;
  for (; at + CHANNELS * LANES <= values->depth; at += CHANNELS * LANES)
    weigh_channels(type, count, CHANNELS, weights, values, at, sums);
  if (CHANNELS * LANES > PADDING)
    for (; at < values->depth; at += PADDING)
      weigh_channels(type, count, es_min(PADDING / LANES, CHANNELS), weights, values, at, sums);
}

/* Calls `function` with the type and the number of queries as constants. */
#define WITH_COUNT(function, type, count, ...)                                                     \
  (QUERIES_AT_ONCE >= 4 && (count) == 4   ? function(type, 4, __VA_ARGS__)                         \
   : QUERIES_AT_ONCE >= 3 && (count) == 3 ? function(type, 3, __VA_ARGS__)                         \
   : QUERIES_AT_ONCE >= 2 && (count) == 2 ? function(type, 2, __VA_ARGS__)                         \
                                          : function(type, 1, __VA_ARGS__))
#ifdef SIMD_CODECS
#define WITH_TYPE(function, type, ...)                                                             \
  ((type) == ES_INT8       ? WITH_COUNT(function, ES_INT8, __VA_ARGS__)                            \
   : (type) == ES_UINT8    ? WITH_COUNT(function, ES_UINT8, __VA_ARGS__)                           \
   : (type) == ES_FLOAT16  ? WITH_COUNT(function, ES_FLOAT16, __VA_ARGS__)                         \
   : (type) == ES_BFLOAT16 ? WITH_COUNT(function, ES_BFLOAT16, __VA_ARGS__)                        \
                           : WITH_COUNT(function, REAL_TYPE, __VA_ARGS__))
#else
#define WITH_TYPE(function, type, ...) WITH_COUNT(function, REAL_TYPE, __VA_ARGS__)
#endif

void score_rows(const real *queries, size_t count, const typed_rows *keys, real *scores) {
  WITH_TYPE(score_as, keys->type, count, queries, keys, scores);
  for (size_t n = 0; n < count; n++) finish_scores(scores + n * SCORE_ROOM);
}

void weigh_rows(const real *weights, size_t count, const typed_rows *values, real *sums) {
  WITH_TYPE(weigh_as, values->type, count, weights, values, sums);
}

void weigh_all_but_excluded(const real *scores, const real *weights, const typed_rows *values,
                            real *sums) {
  EACH_VECTOR (i, values->depth) {
    vreal sum = v_set(0);
    for (size_t j = 0; j < values->count; j++) {
      const char *row = values->rows.data + (ptrdiff_t)j * values->rows.stride;
      if (scores[j] != -INFINITY)
        sum = v_fma(v_set(weights[j]), load_row(values->type, values, row, i), sum);
    }
    v_store(sums + i, sum);
  }
}
