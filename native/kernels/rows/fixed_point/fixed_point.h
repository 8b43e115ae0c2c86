/* Exponential and reciprocal in 32-bit fixed point. They round as TFLite's and CMSIS-NN's do, so
 * every rounding here is part of the result. Qm.n is an int32_t with n bits of fraction. */
#ifndef ES_FIXED_POINT_FIXED_POINT_H
#define ES_FIXED_POINT_FIXED_POINT_H

#include "lanes.h"

/* A constant from -1 up to 1 as Q0.31, rounded by the compiler. */
#define ES_Q31(real) ((int32_t)((real) * 0x1p31 + ((real) < 0 ? -0.5 : 0.5)))

static inline int es_bit_length(uint64_t positive) { return 64 - __builtin_clzll(positive); }

/* exp(t - 1/8) for a Q0.31 t within 1/8 of 0, by Taylor's series to the fourth power. */
ES_INLINE vint vi_exp_near_minus_eighth(vint t) {
  const int32_t at_centre = ES_Q31(0.8824969025845955); /* exp(-1/8) */
  const vint square = vi_multiply_add(t, t, 0);
  vint series = vi_multiply_add(square, square, 2) >> 2;
  series = vi_times(series + vi_multiply_add(square, t, 0), es_factor_of(ES_Q31(1.0 / 3), 0), 1);
  return vi_times(((series + square) >> 1) + t, es_factor_of(at_centre, 0), at_centre);
}

/* exp(x) as Q0.31, for a Q5.26 x <= 0. */
ES_INLINE vint vi_fixed_exp(vint x) {
  /* x = t - 1/8 - quarters / 4. The bits of `quarters` are those that x lacks, from the 24th on,
   * and each brings one factor: exp(-1/4), exp(-1/2), exp(-1), ... exp(-16). */
  vint result = vi_exp_near_minus_eighth(vi_add(x << 8 >> 3, -(1 << 28)));
  result = vi_times_unless(result, x, 24, ES_Q31(0.7788007830714049));
  result = vi_times_unless(result, x, 25, ES_Q31(0.6065306597126334));
  result = vi_times_unless(result, x, 26, ES_Q31(0.36787944117144233));
  result = vi_times_unless(result, x, 27, ES_Q31(0.1353352832366127));
  result = vi_times_unless(result, x, 28, ES_Q31(0.01831563888873418));
  result = vi_times_unless(result, x, 29, ES_Q31(0.00033546262790251185));
  result = vi_times_unless(result, x, 30, ES_Q31(1.1253517471925912e-07));
  return vi_select_zero(x, vi_set(INT32_MAX), result);
}

/* 1 / (1 + x), all Q0.31, for x from 0 up to 1. */
ES_INLINE int32_t es_fixed_reciprocal(int32_t x) {
  /* Three Newton steps towards 1 / half as Q2.29, from the line 48/17 - 32/17 * half. */
  const int32_t half_less_1 = (x & -2) + INT32_MIN,
                slope = ES_Q31(-8.0 / 17); /* the first is Q0.32 */
  int32_t estimate = es_add_product(ES_Q31(12.0 / 17) + slope, half_less_1, slope);
#pragma GCC unroll 3
  for (int step = 0; step < 3; step++) {
    const int32_t error = (1 << 29) - es_add_product(estimate, half_less_1, estimate);
    estimate += 4 * es_add_product(0, estimate, 2 * error);
  }
  return estimate >> 30 ? INT32_MAX : 2 * estimate;
}

/* The number mantissa * 2^(exponent - 31). */
typedef struct es_multiplier {
  int32_t mantissa;
  int exponent;
} es_multiplier;

/* 1 / sum, from its leading 32 bits. */
ES_INLINE es_multiplier es_fixed_inverse(uint64_t sum) {
  int dropped = 0;
  for (; sum >> 32; sum >>= 1) dropped++;
  const int zeros = __builtin_clz((unsigned)sum);
  return (es_multiplier){es_fixed_reciprocal((int32_t)((uint32_t)sum << zeros & INT32_MAX)),
                         zeros - 31 - dropped};
}

/* Turns Q0.31 terms into probabilities. */
typedef struct es_divisor {
  es_factor reciprocal;
  int shift;
} es_divisor;

/* For results in steps of 2^-output_bits, from the inverse of a sum that has `fraction_bits` and is
 * at least 1. */
ES_INLINE es_divisor es_divisor_of(es_multiplier inverse, int fraction_bits, int output_bits) {
  const int shift = 31 - output_bits - fraction_bits - inverse.exponent;
  if (shift > 31) return (es_divisor){{0, 0}, 0}; /* every result is below half a step */
  return (es_divisor){es_factor_of(inverse.mantissa, 0), shift};
}

/* Rounds twice: the product to Q0.31, and that to steps. */
ES_INLINE vint vi_divide(vint terms, es_divisor by) {
  if (ES_LANES > 1) return vi_shift_rounded(vi_times(terms, by.reciprocal, 0), by.shift);
  return vi_shift(vi_times(terms, by.reciprocal, (int32_t)(1u << by.shift >> 1)),
                  by.shift); /* one addition less */
}

#endif
