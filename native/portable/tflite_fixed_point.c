/* Exponential and reciprocal in 32-bit fixed point, rounding as TFLite's do. */
#include "tflite.h"

#define Q26_QUARTER (1 << 24)
#define Q29_ONE (1 << 29)

/* exp(t - 1/8) for a Q0.31 t within 1/8 of 0, by Taylor's series to the fourth power. */
static int32_t exp_near_minus_eighth(int32_t t) {
  const int32_t at_centre = ES_Q31(0.8824969025845955); /* exp(-1/8) */
  int32_t square = es_fixed_multiply(t, t);
  int32_t series = es_fixed_shift_right(es_fixed_multiply(square, square), 2);
  series = es_fixed_multiply(series + es_fixed_multiply(square, t), ES_Q31(1.0 / 3));
  series = es_fixed_shift_right(series + square, 1) + t;
  return at_centre + es_fixed_multiply(at_centre, series);
}

int32_t es_fixed_exp(int32_t x) {
  /* exp(-1/4), exp(-1/2), exp(-1), ... exp(-16) */
  static const int32_t factors[] = {ES_Q31(0.7788007830714049),    ES_Q31(0.6065306597126334),
                                    ES_Q31(0.36787944117144233),   ES_Q31(0.1353352832366127),
                                    ES_Q31(0.01831563888873418),   ES_Q31(0.00033546262790251185),
                                    ES_Q31(1.1253517471925912e-07)};
  if (x == 0) return INT32_MAX;
  /* x = t - 1/8 - quarters / 4, and each bit of `quarters` brings one factor. */
  int32_t result = exp_near_minus_eighth(((x & (Q26_QUARTER - 1)) - Q26_QUARTER / 2) * 32);
  const int32_t *factor = factors;
  for (int32_t quarters = ~x / Q26_QUARTER; quarters; quarters /= 2, factor++)
    if (quarters % 2) result = es_fixed_multiply(result, *factor);
  return result;
}

int32_t es_fixed_reciprocal(int32_t x) {
  /* Three Newton steps towards 1 / half as Q2.29, from the line 48/17 - 32/17 * half. */
  int32_t half = (x >> 1) + (1 << 30);
  int32_t estimate = ES_Q31(12.0 / 17) + es_fixed_multiply(half, ES_Q31(-8.0 / 17));
  for (int step = 0; step < 3; step++)
    estimate += 4 * es_fixed_multiply(estimate, Q29_ONE - es_fixed_multiply(half, estimate));
  return es_fixed_shift_left(estimate, 1);
}

es_divisor es_divisor_of(uint64_t sum, int fraction_bits, int output_bits) {
  int length = es_bit_length(sum);
  int32_t after_leading_one = (int32_t)(sum << (64 - length) >> 32 & INT32_MAX);
  /* TFLite rounds the product to Q0.31, then shifts it by this and rounds again. Adding both
   * halves at once is the same. From 32 bits on, every result is 0. */
  int bits = length - 1 - fraction_bits + 31 - output_bits;
  if (bits > 32) bits = 32;
  return (es_divisor){.reciprocal = (uint32_t)es_fixed_reciprocal(after_leading_one),
                      .shift = bits - 1,
                      .rounding = (UINT64_C(1) << 30) + (UINT64_C(1) << (30 + bits))};
}
