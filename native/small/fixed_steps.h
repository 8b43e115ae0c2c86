/* How the accurate kernels that run in fixed point turn terms into a quantized output. */
#ifndef ES_SMALL_FIXED_STEPS_H
#define ES_SMALL_FIXED_STEPS_H

#include "kernels/rows/fixed_point/tflite.h"
#include "row.h"

/* The fraction of a step that is kept until the last rounding. */
#define ES_STEP_BITS 13

/* A row's outputs are (slope * t + offset) / 2^ES_STEP_BITS, rounded down, for a t from 0 to 1. */
typedef struct es_fixed_line {
  int32_t slope, offset;
} es_fixed_line;

/* The line of a softmax whose sum is 1, with its slope doubled. A step is at least 2^-15. */
static inline es_fixed_line es_unit_line(const es_plan *plan) {
  return (es_fixed_line){(int32_t)((2 << ES_STEP_BITS) / (float)plan->output.scale),
                         plan->output.zero_point * (1 << ES_STEP_BITS) + (1 << ES_STEP_BITS >> 1)};
}

/* The line of a softmax, from the inverse of a sum that has `fraction_bits`. */
ES_INLINE es_fixed_line es_softmax_line(es_fixed_line unit, es_multiplier inverse,
                                        int fraction_bits) {
  unit.slope =
      es_add_product(0, unit.slope, inverse.mantissa) >> (-inverse.exponent - fraction_bits);
  return unit;
}

/* es_exp_of_gap in steps of 2^-bits, and below 1. */
static inline uint32_t es_fixed_term(const es_plan *plan, int gap, int bits) {
  const float term = es_exp_of_gap(plan, gap), one = (float)(UINT64_C(1) << bits);
  return term < 1 ? (uint32_t)(term * one + 0.5f) : UINT32_MAX >> (32 - bits);
}

#endif
