/* TFLite's softmax from int8 or uint8 to the same type, or to int16. */
#include "tflite.h"

static bool accepts(const es_plan *plan, es_needs *needs) {
  es_type in = plan->input.type, out = plan->output.type;
  needs->state = sizeof(es_q8_exps);
  return es_type_size(in) == 1 && (out == in || out == ES_INT16) &&
         es_tflite_matches(plan, ES_SOFTMAX, out == in ? 0x1p-8 : 0x1p-16, es_type_min(out));
}

static es_status prepare(es_plan *plan) {
  es_q8_exps_prepare(plan, plan->state);
  return ES_OK;
}

ES_INLINE void run_row_to(const es_plan *plan, const void *input, void *output, size_t first,
                          bool wide) {
  const es_q8_exps *exps = plan->state;
  uint32_t maximum;
  const uint64_t sum =
      es_q8_exps_sum(exps, (const uint8_t *)input + first, &plan->descriptor, &maximum);
  const es_divisor by = es_divisor_of(es_inverse_of(sum), ES_Q8_SUM_BITS, wide ? 16 : 8);
  es_q8_write(es_row_at(plan, input, output, first, 1, 1 + wide), exps->of_gap, exps->flip, maximum,
              by, wide, plan->output.zero_point);
}

static void run_row(const es_plan *plan, const void *input, void *output, size_t first) {
  if (ES_WITH_INT16 && plan->output.type == ES_INT16)
    run_row_to(plan, input, output, first, true);
  else
    run_row_to(plan, input, output, first, false);
}

const es_row_kernel es_tflite_softmax_q8 = ES_ROW_KERNEL("tflite", accepts, prepare, run_row);
