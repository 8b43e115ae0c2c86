/* The maxima and rests of contiguous rows, in one pass. The terms cannot wait for the maximum, so
 * they are scaled: exp(gain * logit), over a power of two that a guess at the maximum gives. With a
 * fused multiply-add that is as exact as a subtraction. Dividing their sum by the maximum's own
 * scaled term then takes out the power, and any factor that the polynomial has.
 *
 * The guess is the largest logit at the row's two ends, so nothing underflows that would have
 * counted. Where that misses, the guess is the maximum itself if it can be, which takes a look at
 * the whole row. After a miss, the next batches look before they sum. That changes no row's guess,
 * and no bit. */
#include "row_passes.h"

#if LANES > 1

/* These two are in powers of two. Further from 0, a guess has too few digits to place the floor,
 * and the row is left to the general passes. The headroom is how far the maximum may lie above the
 * guess before a chunk's sum overflows. */
#define FURTHEST_GUESS (1 << 18)
#define HEADROOM (ES_REAL_BITS == 32 ? 103 : 980)

#define WARY_BATCHES 16 /* a look costs a tenth of what a miss does */

#if defined(ES_SIMD_AVX2) || defined(__arm__)
#define AT_ONCE 2 /* vectors: all that sixteen registers hold */
#else
#define AT_ONCE BUNDLE
#endif

typedef struct scaling {
  vreal to_base_2;
  vreal rounder; /* less the power of two */
  vreal floor;   /* the logit at which a term becomes 0 */
} scaling;

/* The difference of two logits whose terms are a power of two apart. */
INLINE real doubling_of(exp_gain gain) { return gain.floor * ((real)-1 / EXPONENT_BIAS); }

INLINE scaling scaling_of(exp_gain gain, vreal guess) {
  const vreal to_base_2 = v_set(gain.to_base_2), rounder = v_set(ROUNDER + EXPONENT_BIAS);
  const vreal power = v_fma(guess, to_base_2, rounder) - rounder;
  return (scaling){to_base_2, rounder - power,
                   v_fma(power, v_set(doubling_of(gain)), v_set(gain.floor))};
}

#define COEFFICIENT(i) (exp2_coefficients[i] / exp2_coefficients[0])

/* maths.h's polynomial over its first coefficient, which saves a product. */
INLINE void polynomial_each(size_t count, const vreal f[], vreal p[]) {
  EACH (u, count) p[u] = f[u] + v_set(COEFFICIENT(1));
#if defined(ES_SIMD_NEON) && ES_REAL_BITS == 32 /* shorter chains, and lanes, as in neon_exp.h */
  const float32x2_t odd = {COEFFICIENT(2), COEFFICIENT(4)};
  EACH (u, count)
    p[u] = v_fma(p[u], f[u] * f[u], vfmaq_lane_f32(v_set(COEFFICIENT(3)), f[u], odd, 0));
  EACH (u, count)
    p[u] = v_fma(p[u], f[u] * f[u], vfmaq_lane_f32(v_set(COEFFICIENT(5)), f[u], odd, 1));
#else
  EACH (i, EXP_DEGREE - 1)
    EACH (u, count) p[u] = v_fma(p[u], f[u], v_set(COEFFICIENT(i + 2)));
#endif
}

/* Adds the scaled terms of `count` vectors of logits, to each of two chains in turn. */
INLINE void add_scaled(size_t count, const vreal x[], scaling s, vreal chains[2]) {
  vreal f[BUNDLE], power[BUNDLE], p[BUNDLE];
  EACH (u, count) f[u] = v_max(s.floor, x[u]);
  EACH (u, count) power[u] = v_fma(f[u], s.to_base_2, s.rounder);
  EACH (u, count) f[u] = v_fma(f[u], s.to_base_2, s.rounder - power[u]);
  polynomial_each(count, f, p);
  EACH (u, count) power[u] = v_from_bits(v_bits(power[u]) << FRACTION_BITS);
  EACH (u, count) chains[u % 2] = v_fma(p[u], power[u], chains[u % 2]);
}

INLINE vreal plus_scaled(vreal sum, vreal x, scaling s) {
  vreal chains[2] = {sum};
  add_scaled(1, &x, s, chains);
  return chains[0];
}

/* Each lane's largest logit so far stays out of the sum, in `maxima`. */
INLINE vreal add_row(es_type type, const char *x, size_t vectors, scaling s, vreal *maxima,
                     lookahead *next) {
  const size_t step = LANES * es_type_size(type);
  vsum sum = {0};
  vreal chains[2] = {0};
  for (size_t left = vectors / AT_ONCE; left; left--, x += AT_ONCE * step) {
    vreal v[AT_ONCE];
    look_ahead(next, AT_ONCE * LANES, AT_ONCE * LANES);
    EACH (u, AT_ONCE) v[u] = v_load_as(type, x, u * LANES);
#ifdef __arm__ /* an order in which gcc spills nothing */
    v[1] = keep_larger(v, v[1]);
    v[0] = keep_larger(maxima, v[0]);
#else
    EACH (u, AT_ONCE) v[u] = keep_larger(maxima, v[u]);
#endif
    add_scaled(AT_ONCE, v, s, chains);
    if (__builtin_expect(left % (2 * CHAIN_LENGTH / AT_ONCE), true)) continue;
    sum = v_sum_add(sum, chains[0] + chains[1]);
    chains[0] = chains[1] = v_set(0);
  }
  for (size_t left = vectors % AT_ONCE; left; left--, x += step) {
    look_ahead(next, LANES, LANES);
    chains[0] = plus_scaled(chains[0], keep_larger(maxima, v_load_as(type, x, 0)), s);
  }
  return sum.total + (chains[0] + chains[1]);
}

INLINE bool is_near(exp_gain gain, real guess) {
  return fabs(guess) < FURTHEST_GUESS * doubling_of(gain);
}

INLINE bool misses(exp_gain gain, real guess, real maximum) {
  return !(maximum - guess < HEADROOM * doubling_of(gain));
}

INLINE void guess_maxima(es_type type, exp_gain gain, batch *b, const char *x, real *guesses) {
  const size_t n = b->length, rows = b->rows;
  const bool looks = b->wary_batches;
  b->wary_batches -= looks;
  for (size_t r = 0; r < rows; r++, x += n * es_type_size(type)) {
    guesses[r] = v_reduce_max(v_max(v_load_as(type, x, 0), v_load_as(type, x, n - LANES)));
    if (!looks && is_near(gain, guesses[r])) continue;
    const real maximum = v_reduce_max(lane_maxima_of_row(type, x, n));
    if (!is_near(gain, maximum) ||
        (is_near(gain, guesses[r]) && !misses(gain, guesses[r], maximum)))
      continue;
    guesses[r] = maximum;
    if (looks) b->wary_batches = WARY_BATCHES;
  }
}

/* Each step takes all the rows, since its long waits would hold up the next. */
INLINE uint32_t measure(es_type type, const passes *p, batch *b, const char *x, lookahead next) {
  const size_t n = b->length, rows = b->rows, row_bytes = n * es_type_size(type);
  const exp_gain gain = p->exp;
  const vmask repeated = repeated_lanes(n);
  real guesses[MAX_BATCH], maxima[MAX_BATCH], sums[MAX_BATCH], ties[MAX_BATCH];
  real *const padded[] = {guesses, maxima, sums, ties};
  EACH (i, 4) v_store(padded[i] + (rows - 1) / LANES * LANES, v_set(0));
  guess_maxima(type, gain, b, x, guesses);

  vreal lane_maxima[MAX_BATCH], totals[MAX_BATCH];
  uint32_t missed = 0;
  for (size_t r = 0; r < rows; r++, x += row_bytes) {
    const bool is_far = !is_near(gain, guesses[r]);
    const scaling s = scaling_of(gain, v_set(guesses[r]));
    vreal kept = v_select(repeated, v_set(-INFINITY), v_load_as(type, x, n - LANES));
    totals[r] = is_far ? v_set(0) : add_row(type, x, (n - 1) / LANES, s, &kept, &next);
    lane_maxima[r] = kept;
    missed |= (uint32_t)is_far << r;
  }
  if (missed == every_row(b)) return missed;
  for (size_t r = 0; r < rows; r++) {
    real others[LANES];
    ties[r] = split_row_maximum(lane_maxima[r], maxima + r, others);
    sums[r] =
        v_reduce_sum(plus_scaled(totals[r], v_load(others), scaling_of(gain, v_set(guesses[r]))));
    missed |= (uint32_t)misses(gain, guesses[r], maxima[r]) << r;
  }
  EACH_VECTOR (r, rows) {
    const vreal one =
        plus_scaled(v_set(0), v_load(maxima + r), scaling_of(gain, v_load(guesses + r)));
    v_store(sums + r, v_load(sums + r) / one + v_load(ties + r));
  }
  for (size_t r = 0; r < rows; r++) b->maxima[r] = maxima[r], b->sums[r] = sums[r];
  return missed;
}

static uint32_t measure_any(es_type type, const passes *p, batch *b, const void *x,
                            lookahead next) {
#ifdef SIMD_CODECS
  if (type == ES_FLOAT16) return measure(ES_FLOAT16, p, b, x, next);
#endif
  return (void)type, measure(REAL_TYPE, p, b, x, next);
}

uint32_t guess_rests(es_type type, const passes *p, batch *b, const void *x, lookahead next) {
  const bool looks = b->wary_batches;
  const uint32_t missed = measure_any(type, p, b, x, next);
  if (!missed) return 0;
  b->wary_batches = WARY_BATCHES;
  return looks ? missed : measure_any(type, p, b, x, next);
}

#endif
