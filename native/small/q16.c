/* Softmax from int16 to int16 along the last axis, in fixed point. A term does not fit the output,
 * so each is taken twice, as the product of three entries: one for each part of its gap's bits. */
#include "fixed_steps.h"
#include "kernels/rows/fixed_point/q16_passes.h"

#if ES_WITH_INT16
/* Each term is off by under 3 / 2^32, so this many for each unit of scale stay within 1/21 step. */
#define TERMS_PER_SCALE 0x1p26f

#define PART_BITS 5
#define PART (1 << PART_BITS)

typedef struct state {
  es_row_constants row;
  es_fixed_line unit;
  uint32_t low[PART], middle[PART], high[2 * PART]; /* Q0.32 */
} state;

static bool accepts(const es_plan *plan, es_needs *needs) {
  const float scale = (float)plan->output.scale;
  needs->state = sizeof(state);
  return plan->descriptor.op == ES_SOFTMAX && plan->descriptor.beta > 0 &&
         plan->descriptor.inner == 1 && plan->input.type == ES_INT16 &&
         plan->output.type == ES_INT16 && scale >= 0x1p-15f &&
         (float)plan->descriptor.length <= scale * TERMS_PER_SCALE;
}

static es_status prepare(es_plan *plan) {
  state *s = plan->state;
  es_prepare_rows(plan);
  s->unit = es_unit_line(plan);
  for (int part = 0; part < 3; part++) {
    uint32_t *table = part == 0 ? s->low : part == 1 ? s->middle : s->high;
    for (int i = 0; i < PART << part / 2; i++)
      table[i] = es_fixed_term(plan, i << part * PART_BITS, 32);
  }
  return ES_OK;
}

ES_INLINE vint load_terms(const state *s, const uint8_t *in, int32_t maximum, size_t count) {
  const vint gaps = (uint32_t)maximum - vi_load_shorts(in, count);
  const vint lower = vi_high_product(vi_gather(s->low, gaps & (PART - 1), count),
                                     vi_gather(s->middle, gaps >> PART_BITS & (PART - 1), count));
  return vi_high_product(lower, vi_gather(s->high, gaps >> 2 * PART_BITS, count));
}

static void run_row(const es_plan *plan, const void *input, void *output, size_t first) {
  const state *s = plan->state;
  es_row row = es_row_at(plan, input, output, first, 2, 2);
  row.stride = 1; /* as it is, but the compiler cannot know */
  const int32_t maximum = es_q16_maximum(row);
  uint64_t sum = 3; /* the maximum's term falls short of 1 by this */
  ES_EACH_LANES(row,
                sum = vi_reduce_sum(sum, load_terms(s, row.in + 2 * at, maximum, count), count));
  const es_fixed_line line = es_softmax_line(s->unit, es_fixed_inverse(sum), 32);
  ES_EACH_LANES(row, {
    const vint product =
        vi_high_product(load_terms(s, row.in + 2 * at, maximum, count), vi_set(line.slope));
    const vint steps = vi_shift_signed(vi_add(product, line.offset), ES_STEP_BITS);
    vi_store_shorts(row.out + 2 * at, vi_saturate_short(steps), count);
  });
}

const es_row_kernel es_small_q16 =
    ES_ROW_KERNEL(ES_HAVE_HELIUM ? "q16_helium" : "q16_scalar", accepts, prepare, run_row);
#endif
