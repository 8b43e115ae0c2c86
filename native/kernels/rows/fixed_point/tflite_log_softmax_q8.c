/* TFLite's log-softmax of int8 or uint8. */
#include "tflite.h"

#define FOURTH_ROOT_OF_2 1.189207115002721
#define SQRT_HALF 0.7071067811865476
#define LN_2 0.6931471805599453

/* From Q5.26 to the output's steps of 1/16. */
#define STEP_BITS 22

/* How far below the maximum a logit saturates the output, as Q5.26. */
#define SATURATED (UINT32_C(255) << STEP_BITS)

typedef struct state {
  es_q8_exps exps;
  uint32_t depth_of_gap[256]; /* minus its logit as Q5.26, up to SATURATED */
} state;

static bool accepts(const es_plan *plan, es_needs *needs) {
  es_type type = plan->input.type;
  needs->state = sizeof(state);
  return es_type_size(type) == 1 && plan->output.type == type &&
         es_tflite_matches(plan, ES_LOG_SOFTMAX, 0x1p-4, es_type_max(type));
}

static es_status prepare(es_plan *plan) {
  state *s = plan->state;
  es_q8_exps_prepare(plan, &s->exps);
  for (uint32_t gap = 0; gap <= UINT8_MAX; gap++)
    s->depth_of_gap[gap] =
        gap > s->exps.widest_gap
            ? SATURATED
            : (uint32_t)es_min((uint32_t)-es_scale_gap(gap, s->exps.to_q26), SATURATED);
  return ES_OK;
}

/* ln(r / c) as Q6.25, where c = 2^(-1/4) and the Q0.31 r is from sqrt(1/2) to 1. This is TFLite's
 * rational function of the mean of r and c, and of twice their difference. */
static int32_t log_near_one(int32_t r) {
  const int32_t centre = ES_Q31(1 / FOURTH_ROOT_OF_2);
  int32_t mean = (int32_t)(((uint32_t)r + centre + 1) / 2), twice = 2 * (r - centre);
  int32_t square = es_fixed_multiply(twice, twice), cube = es_fixed_multiply(twice, square);
  int32_t above =
      es_fixed_multiply(twice, r) + es_fixed_multiply(cube, ES_Q31(FOURTH_ROOT_OF_2 * 11 / 240));
  int32_t slope = ES_Q31(2 / FOURTH_ROOT_OF_2 - FOURTH_ROOT_OF_2) + twice +
                  es_fixed_multiply(square, ES_Q31(FOURTH_ROOT_OF_2 / 20));
  int32_t below =
      es_fixed_multiply(mean, slope) + es_fixed_multiply(twice, ES_Q31(FOURTH_ROOT_OF_2 / 4));
  return es_fixed_multiply(es_fixed_shift_right(above, 6),
                           es_inverse_of(0x80000000u + (uint32_t)below).mantissa);
}

/* The logarithm of a row's sum, as Q5.26. */
static int32_t log_of_sum(uint64_t wide_sum) {
  int excess = wide_sum > INT32_MAX ? es_bit_length(wide_sum) - 31 : 0; /* TFLite overflows */
  int32_t sum = (int32_t)(wide_sum >> excess);

  /* Split off whole powers of 2, or those and a factor sqrt(2): whichever leaves r in range. The
   * other way saturates, and gives the smaller power. */
  int length = es_bit_length((uint32_t)sum);
  int reduced_length = es_bit_length((uint32_t)es_fixed_multiply(sum, ES_Q31(SQRT_HALF)));
  int32_t by_root = es_fixed_multiply(sum << (31 - length), ES_Q31(SQRT_HALF));
  by_root = es_fixed_shift_left(by_root, 1);
  int32_t by_whole = es_fixed_shift_left(sum, 31 - reduced_length);
  int quarters = 4 * (length + excess - ES_Q8_SUM_BITS) - (reduced_length == length ? 1 : 3);

  int32_t log_of_power = es_fixed_multiply(quarters * (1 << 23), ES_Q31(LN_2));
  return es_fixed_shift_left(log_of_power + log_near_one(by_root < by_whole ? by_root : by_whole),
                             1);
}

static void run_row(const es_plan *plan, const void *input, void *output, size_t start) {
  const es_descriptor *d = &plan->descriptor;
  const state *s = plan->state;
  const uint8_t *in = input;
  uint8_t *out = output;
  const size_t stride = d->inner, end = start + d->length * stride;
  const uint32_t flip = s->exps.flip, highest = (uint32_t)plan->output.zero_point;

  uint32_t maximum;
  const uint64_t sum = es_q8_exps_sum(&s->exps, in + start, d, &maximum);
  const uint32_t offset = (uint32_t)log_of_sum(sum) + (1u << STEP_BITS >> 1);
  for (size_t at = start; at < end; at += stride) {
    uint32_t steps = (s->depth_of_gap[maximum - (in[at] ^ flip)] + offset) >> STEP_BITS;
    out[at] = (uint8_t)(highest - (steps < UINT8_MAX ? steps : UINT8_MAX));
  }
}

const es_row_kernel es_tflite_log_softmax_q8 = ES_ROW_KERNEL("tflite", accepts, prepare, run_row);
