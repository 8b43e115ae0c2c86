/* The exponentials of 8-bit rows, for softmax and log-softmax in ES_MODE_TFLITE. */
#include "tflite.h"

void es_q8_exps_prepare(const es_plan *plan, es_q8_exps *exps) {
  double factor = es_tflite_gain(plan) * 0x1p26;
  es_multiplier to_q26 = exps->to_q26 = es_multiplier_of(factor < INT32_MAX ? factor : INT32_MAX);
  /* TFLite rounds each term, and cuts off logits somewhere from -15.5 to -31, judging by the
   * exponent alone. For a negative beta it has no answer, and so no errors to copy. */
  const bool reversed = plan->descriptor.beta < 0;
  const uint32_t cut = (reversed ? UINT32_C(32) : 31) << 26;
  exps->widest_gap = to_q26.exponent > 0 ? cut >> to_q26.exponent : UINT8_MAX;
  exps->term_shift = reversed ? 0 : ES_Q8_SUM_SHIFT;
  exps->flip = (plan->input.type == ES_INT8 ? 0x80 : 0) ^ (reversed ? 0xff : 0);
  for (uint32_t gap = 0; gap <= UINT8_MAX; gap++)
    exps->of_gap[gap] =
        gap <= exps->widest_gap ? (uint32_t)es_fixed_exp(es_scale_gap(gap, to_q26)) : 0;
}

uint64_t es_q8_exps_sum(const es_q8_exps *exps, const uint8_t *in, const es_descriptor *d,
                        uint32_t *maximum) {
  const es_row row = {in, NULL, d->length, d->inner};
  const uint32_t found = *maximum = es_q8_maximum(row, exps->flip);
  const uint64_t sum = es_q8_sum(row, exps->of_gap, exps->flip, found, exps->term_shift);
  return exps->term_shift ? sum : (sum + (1u << ES_Q8_SUM_SHIFT >> 1)) >> ES_Q8_SUM_SHIFT;
}
