/* What the kernels of ES_MODE_TFLITE share. They give the integers of TFLite's reference kernels,
 * so every rounding here is part of the result. Planning uses floating point; running does not. */
#ifndef ES_FIXED_POINT_TFLITE_H
#define ES_FIXED_POINT_TFLITE_H

#include "q8_passes.h"
#include "row_kernel.h"

extern const es_row_kernel es_tflite_softmax_q8, es_tflite_log_softmax_q8, es_tflite_softmax_q16;

/* The row that starts at element `first`, given the bytes of an element. */
ES_INLINE es_row es_row_at(const es_plan *plan, const void *input, void *output, size_t first,
                           size_t in_size, size_t out_size) {
  const es_descriptor *d = &plan->descriptor;
  return (es_row){(const uint8_t *)input + first * in_size, (uint8_t *)output + first * out_size,
                  d->length, d->inner};
}

/* a * b / 2^31, with halves rounded up. */
static inline int32_t es_fixed_multiply(int32_t a, int32_t b) {
  return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31);
}

/* x / 2^bits, with halves rounded away from zero. `bits` is at most 31. */
static inline int32_t es_fixed_shift_right(int32_t x, int bits) {
  uint32_t size = x < 0 ? 0u - (uint32_t)x : (uint32_t)x;
  size = (size + (UINT32_C(1) << bits >> 1)) >> bits;
  return (int32_t)(x < 0 ? 0u - size : size);
}

/* x * 2^bits, saturating. */
static inline int32_t es_fixed_shift_left(int32_t x, int bits) {
  int32_t limit = INT32_MAX >> bits;
  return x > limit ? INT32_MAX : x < -limit ? INT32_MIN : (int32_t)((uint32_t)x << bits);
}

/* vi_fixed_exp of one number, and es_fixed_inverse. */
int32_t es_fixed_exp(int32_t x);
es_multiplier es_inverse_of(uint64_t sum);

/* Its mantissa has 31 bits, or is 0. */
es_multiplier es_multiplier_of(double factor);

/* -gap * multiplier, rounded twice. gap * 2^exponent must be at most 2^31. */
static inline int32_t es_scale_gap(uint32_t gap, es_multiplier m) {
  if (m.exponent >= 0) return es_fixed_multiply((int32_t)(0u - (gap << m.exponent)), m.mantissa);
  return es_fixed_shift_right(es_fixed_multiply(-(int32_t)gap, m.mantissa), -m.exponent);
}

/* |beta| * scale, each first rounded to the float32 that a model file would hold. */
double es_tflite_gain(const es_plan *plan);

/* Whether this is a dense, per-tensor `op` with that output quantization, to TFLite's tolerance. */
bool es_tflite_matches(const es_plan *plan, es_op op, double scale, int32_t zero_point);

/* ---- 8-bit input ---- */

typedef struct es_q8_exps {
  uint32_t of_gap[256]; /* Q0.31 */
  es_multiplier to_q26; /* from a gap to its logit */
  uint32_t widest_gap;  /* entries further off count as impossible */
  uint8_t term_shift;   /* the bits that a term loses on its way into the sum */
  uint8_t flip;
} es_q8_exps;

void es_q8_exps_prepare(const es_plan *plan, es_q8_exps *exps);

/* The sum of a row's exponentials with ES_Q8_SUM_BITS, and its maximum rank. */
uint64_t es_q8_exps_sum(const es_q8_exps *exps, const uint8_t *in, const es_descriptor *d,
                        uint32_t *maximum);

#endif
