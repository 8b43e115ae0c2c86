#include "row_products.h"

#define KEYS 4        /* whose dot products run side by side */
#define CHANNELS 4    /* vectors of them, likewise */
#define ROWS_AHEAD 16 /* to prefetch */
#define DOT_CHAIN (64 * LANES)

INLINE vreal load_row(es_type type, bool has_zero, const typed_rows *x, const char *row, size_t i) {
  if (LANES > 1 && !es_is_quantized(type)) /* bytes come no quicker than they are used */
    __builtin_prefetch((const void *)((uintptr_t)row + i * es_type_size(type) +
                                      (uintptr_t)(ROWS_AHEAD * x->rows.stride)));
  const vreal v = v_load_as(type, row, i);
  return has_zero ? v - v_set(x->zero_point) : v;
}

INLINE void store_scores(real *scores, const vreal sums[KEYS]) {
#ifdef SIMD_TRANSPOSES
  v_store_sums(scores, sums);
#else
  EACH (r, KEYS) scores[r] = v_reduce_sum(sums[r]);
#endif
}

INLINE void score_as(es_type type, bool has_zero, size_t count, const real *queries,
                     const typed_rows *given, real *scores) {
  const typed_rows keys = *given; /* a copy, which the stores cannot alias */
  const char *row = keys.rows.data;
  for (size_t j = 0; j < keys.count; j += KEYS) {
    const char *rows[KEYS];
    vreal totals[QUERIES_AT_ONCE][KEYS], sums[QUERIES_AT_ONCE][KEYS];
    EACH (r, KEYS) {
      rows[r] = row;
      if (j + r + 1 < keys.count) row += keys.rows.stride;
      EACH (n, count) sums[n][r] = totals[n][r] = v_set(0);
    }
    for (size_t i = 0; i < keys.depth; i += LANES) {
      EACH (r, KEYS) {
        const vreal key = load_row(type, has_zero, &keys, rows[r], i);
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
      store_scores(scores + n * BLOCK + j, sums[n]);
    }
  }
}

INLINE void weigh_channels(es_type type, bool has_zero, size_t count, size_t vectors,
                           const real *weights, const typed_rows *values, size_t at, real *to) {
  vreal sums[QUERIES_AT_ONCE][CHANNELS];
  EACH (n, count)
    EACH (u, vectors) sums[n][u] = v_set(0);
  const bool lacks_register = has_zero && count * (vectors + 1) + 2 > REGISTERS;
  real zero_points[LANES];
  v_store(zero_points, v_set(values->zero_point));
  for (size_t j = 0; j < values->count; j++) {
    const char *row =
        values->rows.data + (ptrdiff_t)j * values->rows.stride + at * es_type_size(type);
    EACH (u, vectors) {
      const vreal value = lacks_register ? v_load_as(type, row, u * LANES) -
                                               v_load_anew(&(const real *){zero_points}, 0)
                                         : load_row(type, has_zero, values, row, u * LANES);
      EACH (n, count) sums[n][u] = v_fma(v_set(weights[n * BLOCK + j]), value, sums[n][u]);
    }
  }
  EACH (n, count)
    EACH (u, vectors) v_store(to + n * values->depth + at + u * LANES, sums[n][u]);
}

INLINE void weigh_as(es_type type, bool has_zero, size_t count, const real *weights,
                     const typed_rows *values, real *sums) {
  size_t at = 0;
  for (; at + CHANNELS * LANES <= values->depth; at += CHANNELS * LANES)
    weigh_channels(type, has_zero, count, CHANNELS, weights, values, at, sums);
  if (CHANNELS * LANES > PADDING)
    for (; at < values->depth; at += PADDING)
      weigh_channels(type, has_zero, count, es_min(PADDING / LANES, CHANNELS), weights, values, at,
                     sums);
}

/* Calls `function` with constants for the type, whether it has a zero point, and the number of
 * queries. */
#define WITH_COUNT(function, type, has_zero, count, ...)                                           \
  (QUERIES_AT_ONCE >= 4 && (count) == 4   ? function(type, has_zero, 4, __VA_ARGS__)               \
   : QUERIES_AT_ONCE >= 3 && (count) == 3 ? function(type, has_zero, 3, __VA_ARGS__)               \
   : QUERIES_AT_ONCE >= 2 && (count) == 2 ? function(type, has_zero, 2, __VA_ARGS__)               \
                                          : function(type, has_zero, 1, __VA_ARGS__))
#ifdef SIMD_CODECS
#define WITH_FLOATS(function, type, ...)                                                           \
  ((type) == ES_FLOAT16    ? WITH_COUNT(function, ES_FLOAT16, false, __VA_ARGS__)                  \
   : (type) == ES_BFLOAT16 ? WITH_COUNT(function, ES_BFLOAT16, false, __VA_ARGS__)                 \
                           : WITH_COUNT(function, REAL_TYPE, false, __VA_ARGS__))
#define WITH_TYPE(function, x, ...)                                                                \
  (!es_is_quantized((x)->type) ? WITH_FLOATS(function, (x)->type, __VA_ARGS__)                     \
   : (x)->type == ES_UINT8     ? WITH_COUNT(function, ES_UINT8, true, __VA_ARGS__)                 \
   : (x)->zero_point           ? WITH_COUNT(function, ES_INT8, true, __VA_ARGS__)                  \
                               : WITH_COUNT(function, ES_INT8, false, __VA_ARGS__))
#else
#define WITH_TYPE(function, x, ...) WITH_COUNT(function, REAL_TYPE, false, __VA_ARGS__)
#endif

void score_rows(const real *queries, size_t count, const typed_rows *keys, real *scores) {
  WITH_TYPE(score_as, keys, count, queries, keys, scores);
}

void weigh_rows(const real *weights, size_t count, const typed_rows *values, real *sums) {
  WITH_TYPE(weigh_as, values, count, weights, values, sums);
}

void weigh_all_but_excluded(const real *scores, const real *weights, const typed_rows *values,
                            real *sums) {
  EACH_VECTOR (i, values->depth) {
    vreal sum = v_set(0);
    for (size_t j = 0; j < values->count; j++) {
      const char *row = values->rows.data + (ptrdiff_t)j * values->rows.stride;
      if (scores[j] != -INFINITY)
        sum = v_fma(v_set(weights[j]),
                    load_row(values->type, es_is_quantized(values->type), values, row, i), sum);
    }
    v_store(sums + i, sum);
  }
}
