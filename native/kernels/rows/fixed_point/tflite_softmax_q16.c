/* TFLite's int16 softmax: its tables, and the rows on which it overflows. */
#include <math.h>

#include "q16_passes.h"
#include "tflite.h"

/* The exponential's table covers the logits from minus this to 0, and is constant below. */
#define EXP_RANGE 10.0

typedef struct state {
  int16_t exp[ES_PIECES + 1], reciprocal[ES_PIECES + 1];
  es_positions to_position;
  es_multiplier to_q25;      /* from a gap */
  int32_t widest_tflite_gap; /* TFLite overflows on a row that spreads further */
  uint32_t widest_true_gap;  /* and beyond this, exp is 0 as Q0.31 */
  uint16_t flip;             /* as in es_q8_exps */
} state;

static bool accepts(const es_plan *plan, es_needs *needs) {
  needs->state = sizeof(state);
  return plan->input.type == ES_INT16 && plan->output.type == ES_INT16 &&
         es_tflite_matches(plan, ES_SOFTMAX, 0x1p-15, 0);
}

/* For x from -10 to 0, within 1e-14. The C library's exp would cost a small build up to 3 KB. */
static double exp_of(double x) {
  double power = 1;
  for (int n = 14; n > 0; n--) power = 1 + power * x / (32 * n);
  for (int i = 0; i < 5; i++) power *= power;
  return power;
}

static double one_over(double x) { return 1 / x; }

/* Each point moves by half of the error that a straight piece would have at its middle. */
static void tabulate(double (*function)(double), double from, double to, int16_t *table) {
  const double width = (to - from) / ES_PIECES;
  for (int i = 0; i <= ES_PIECES; i++) {
    double x = from + i * width, point = round(0x1p15 * function(x));
    if (i < ES_PIECES) {
      double straight = round((point + 0x1p15 * function(x + width)) / 2);
      point -= round((straight - round(0x1p15 * function(x + width / 2))) / 2);
    }
    table[i] = (int16_t)(point < INT16_MAX ? point : INT16_MAX);
  }
}

static es_status prepare(es_plan *plan) {
  state *s = plan->state;
  tabulate(exp_of, -EXP_RANGE, 0, s->exp);
  tabulate(one_over, 1, 2, s->reciprocal);
  const double gain = es_tflite_gain(plan);
  const bool reversed = plan->descriptor.beta < 0;
  const es_multiplier to_position = es_multiplier_of(gain / (EXP_RANGE / UINT16_MAX));
  const int bits = to_position.exponent;
  if (bits <= 30) s->to_position = es_positions_of(to_position);
  s->widest_tflite_gap = reversed || bits > 30 ? -1 : bits < 16 ? UINT16_MAX : 1 << (31 - bits);
  /* Any gain from 32 on leaves only the gap 0. Q6.25 keeps es_scale_gap in range. */
  s->to_q25 = es_multiplier_of((gain < 32 ? gain : 32) * 0x1p25);
  s->widest_true_gap = gain * UINT16_MAX > 24 ? (uint32_t)(24 / gain) : UINT16_MAX;
  s->flip = reversed ? 0x7fff : 0x8000;
  return ES_OK;
}

static uint32_t load_rank(const state *s, es_row row, size_t at) {
  uint16_t bits;
  memcpy(&bits, row.in + 2 * at, 2);
  return bits ^ s->flip;
}

static uint32_t true_exp(const state *s, uint32_t gap) {
  return gap > s->widest_true_gap ? 0 : (uint32_t)es_fixed_exp(2 * es_scale_gap(gap, s->to_q25));
}

/* Does the row if TFLite has no answer to copy, since there is then no reason to share the error of
 * its table. */
__attribute__((cold, noinline)) static bool ran_accurately(const es_plan *plan, const void *input,
                                                           void *output, size_t first) {
  const state *s = plan->state;
  const es_row row = es_row_at(plan, input, output, first, 2, 2);
  const size_t end = row.length * row.stride;
  uint32_t maximum = 0, bottom = UINT16_MAX;
  for (size_t at = 0; at < end; at += row.stride) {
    const uint32_t rank = load_rank(s, row, at);
    if (rank > maximum) maximum = rank;
    if (rank < bottom) bottom = rank;
  }
  if ((int32_t)(maximum - bottom) <= s->widest_tflite_gap) return false;

  uint64_t sum = 1; /* the maximum's term falls short of 1 by this */
  for (size_t at = 0; at < end; at += row.stride)
    sum += true_exp(s, maximum - load_rank(s, row, at));
  const es_divisor by = es_divisor_of(es_inverse_of(sum), 31, 15);
  for (size_t at = 0; at < end; at += row.stride) {
    const vint term = vi_set((int32_t)true_exp(s, maximum - load_rank(s, row, at)));
    vi_store_shorts(row.out + 2 * at, vi_saturate_short(vi_divide(term, by)), 1);
  }
  return true;
}

ES_INLINE void run_as_tflite(const state *s, es_row row) {
  es_q16_softmax(row, es_q16_maximum(row), s->to_position, s->exp, s->reciprocal);
}

static void run_row(const es_plan *plan, const void *input, void *output, size_t first) {
  const state *s = plan->state;
  if (s->widest_tflite_gap < UINT16_MAX && ran_accurately(plan, input, output, first)) return;
  const es_row row = es_row_at(plan, input, output, first, 2, 2);
  if (ES_LANES == 1 && row.stride == 1) /* a copy without the stride has registers for all else */
    run_as_tflite(s, (es_row){row.in, row.out, row.length, 1});
  else
    run_as_tflite(s, row);
}

const es_row_kernel es_tflite_softmax_q16 = ES_ROW_KERNEL("tflite", accepts, prepare, run_row);
