/* exp, log1p and long sums on vectors. tools/measure_maths.c measures the errors stated here. */
#ifndef ES_KERNELS_MATHS_H
#define ES_KERNELS_MATHS_H

#include "simd/simd.h"

#include "exp_coefficients.h"

/* The constants of exp(gain * d), for a gain from 1e-30 to 1e30 (double: 1e-130 to 1e130). */
typedef struct exp_gain {
  real to_base_2; /* gain * log2(e) */
  real floor;     /* the d at which the result becomes 0 */
} exp_gain;

static inline exp_gain make_exp_gain(double gain) {
  const double to_base_2 = gain * 1.4426950408889634;
  return (exp_gain){(real)to_base_2, -EXPONENT_BIAS / (real)to_base_2};
}

/* The pairwise sum of 1, 2 or 4 vectors. */
INLINE vreal v_add_each(size_t count, const vreal v[]) {
  return count == 4 ? (v[0] + v[1]) + (v[2] + v[3]) : count == 2 ? v[0] + v[1] : v[0];
}

#define EXP_DEGREE (sizeof exp2_coefficients / sizeof(real) - 1)

/* Leaves the fraction of the exponent in `d`, times a power of two, `scale`. Its whole part goes to
 * the low bits of `power`. Where v_fms is fused, gain * d is never rounded. */
INLINE void exp_reduce(size_t count, vreal d[], vreal power[], exp_gain gain, real scale) {
  const vreal to_base_2 = v_set(gain.to_base_2 * scale),
              rounder = v_set((ROUNDER + EXPONENT_BIAS) * scale);
  EACH (i, count) d[i] = v_max(v_set(gain.floor), d[i]);
  EACH (i, count) power[i] = v_fma(d[i], to_base_2, rounder);
  EACH (i, count) d[i] = v_fms(d[i], to_base_2, power[i] - rounder);
}

/* Splits exp(gain * d) into a polynomial, left in `d`, and a power of two. It suits any d whose
 * result is finite. */
INLINE void exp_factors(size_t count, vreal d[], vreal power[], exp_gain gain) {
  vreal f[BUNDLE];
  exp_reduce(count, d, power, gain, 1);
  EACH (i, count) f[i] = d[i];
  EACH (i, count) d[i] = v_set(exp2_coefficients[0]);
  EACH (c, EXP_DEGREE)
    EACH (i, count) d[i] = v_fma(d[i], f[i], v_set(exp2_coefficients[c + 1]));
  EACH (i, count) power[i] = v_from_bits(v_bits(power[i]) << FRACTION_BITS);
}

/* v_exp_each replaces each d <= 0 of up to BUNDLE vectors by exp(gain * d), within
 * (2 + |gain * d|) epsilon. 0 gives exactly 1, NaN stays NaN, -inf gives 0, and so may all that
 * would be denormal. v_exp_sum returns their sum, and v_add_exps adds each to its own; these can
 * be quicker, and spoil `d`. */
#if defined(ES_SIMD_NEON) && ES_REAL_BITS == 32
#include "neon_exp.h"
#else
INLINE void v_exp_each(size_t count, vreal d[], exp_gain gain) {
  vreal power[BUNDLE];
  exp_factors(count, d, power, gain);
  EACH (i, count) d[i] *= power[i];
}

INLINE vreal v_exp_sum(size_t count, vreal d[], exp_gain gain) {
  vreal power[BUNDLE];
  exp_factors(count, d, power, gain);
  vreal sum = d[0] * power[0];
  EACH (i, count - 1) sum = v_fma(d[i + 1], power[i + 1], sum);
  return sum;
}

INLINE void v_add_exps(size_t count, vreal d[], exp_gain gain, vreal sums[]) {
  vreal power[BUNDLE];
  exp_factors(count, d, power, gain);
  EACH (i, count) sums[i] = v_fma(d[i], power[i], sums[i]);
}
#endif

INLINE vreal v_exp(vreal d, exp_gain gain) {
  v_exp_each(1, &d, gain);
  return d;
}

/* log(1 + x) for finite x >= 0, within 3 epsilon. NaN and negative x give NaN. */
INLINE vreal v_log1p(vreal x) {
  const vreal one = v_set(1), root_half = v_set((real)0.7071067811865476);
  /* 1 + x = 2^exponent * (1 + f), with 1 + f between the roots of 1/2 and 2. */
  vbits exponent = (v_bits(one + x) - v_bits(root_half)) >> FRACTION_BITS;
  vreal reduced = v_from_bits(v_bits(one + x) - (exponent << FRACTION_BITS)) - one;
  vreal whole = v_from_counts(exponent);
  vreal f = v_select(v_equal(whole, v_set(0)), x, reduced);
  /* log(1 + f) = 2 atanh(s) = 2s (1 + s^2/3 + s^4/5 + ...) */
  const size_t terms = ES_REAL_BITS == 32 ? 4 : 10;
  vreal s = f / (f + v_set(2)), series = v_set((real)2 / (real)(2 * terms - 1));
  EACH (i, terms - 1) series = v_fma(series, s * s, v_set((real)2 / (real)(2 * (terms - i) - 3)));
  vreal result = v_fma(whole, v_set((real)0.6931471805599453), s * series);
  return v_select(v_less(v_set((real)-0.5), x), result, v_set(NAN));
}

/* A plain chain of additions can lose half an ulp at each link, so chains stop at this length and
 * join a compensated sum, whose error does not grow with the count. */
#define CHAIN_LENGTH 8

typedef struct vsum {
  vreal total, error;
} vsum;

INLINE vsum v_sum_add(vsum sum, vreal term) {
  term = term - sum.error;
  vreal total = sum.total + term;
  return (vsum){total, (total - sum.total) - term};
}

#endif
