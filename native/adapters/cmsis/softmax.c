/* CMSIS-NN's softmax functions, with its integers wherever its arithmetic is defined. Where that
 * overflows, these go on as if the integers were wider. They keep no state. */
#include "cmsis_abi.h"
#include "kernels/rows/fixed_point/q16_passes.h"
#include "kernels/rows/fixed_point/q8_passes.h"

#define GAPS 256
#define INT8_FLIP 0x80

/* The widest gap that can be shifted left without overflow. */
ES_INLINE uint32_t widest_shifted(int shift) { return UINT32_C(0x80000000) >> shift; }

typedef struct logits {
  es_factor to_q26;
  int32_t lowest; /* a difference below this has no term */
} logits;

ES_INLINE logits logits_of(int32_t mult, int32_t shift, int32_t diff_min) {
  if (shift < 0) mult = shift = 0; /* no gap then amounts to 2^-19 */
  if (shift > 31) shift = 31;
  const int32_t lowest = shift < 24 ? -GAPS : -(int32_t)widest_shifted(shift);
  es_factor to_q26 = es_factor_of(mult, shift);
  /* CMSIS-NN saturates -2^31 times -2^31. This takes 1 from that product, and from no other. */
  if (mult == INT32_MIN && shift >= 24 && shift < 31) to_q26.fraction = (1 << shift) + 2;
  return (logits){to_q26, diff_min > 1 ? 1 : diff_min > lowest ? diff_min : lowest};
}

ES_INLINE vint terms_of(vint gaps, logits l) {
  const vint below = vi_set(0) - gaps, margin = vi_add(below, -l.lowest);
  if (ES_LANES == 1 && vi_first(margin) < 0) return vi_set(0);
  return vi_clear_negative(margin, vi_fixed_exp(vi_times(below, l.to_q26, 0)));
}

ES_INLINE es_divisor divisor_of(uint64_t sum, bool wide) {
  /* A diff_min above 0 leaves no term at all, and so a sum of 0. */
  return es_divisor_of(es_fixed_inverse(sum ? sum : 1 << ES_Q8_SUM_BITS), ES_Q8_SUM_BITS,
                       wide ? 16 : 8);
}

ES_INLINE int32_t lowest_output(bool wide) { return wide ? INT16_MIN : INT8_MIN; }

/* Few entries: each takes its own exponential, which waits on the stack for the sum. */
ES_INLINE void softmax_by_entry(const int8_t *input, int32_t rows, int32_t length, int32_t mult,
                                int32_t shift, int32_t diff_min, void *output, bool wide) {
  const logits l = logits_of(mult, shift, diff_min);
  es_row row = {(const uint8_t *)input, output, (size_t)length, 1};
  uint32_t terms[(row.length + ES_LANES - 1) / ES_LANES * ES_LANES];
  for (; rows; rows--, row.in += row.length, row.out += row.length << wide) {
    const uint32_t maximum = es_q8_maximum(row, INT8_FLIP);
    uint64_t sum = 0;
    for (size_t at = 0; at < row.length; at += ES_LANES) { /* too long a loop to have twice */
      const size_t count = row.length - at;
      const vint each = terms_of(vi_load_gaps(row.in + at, INT8_FLIP, maximum, count), l);
      vi_store(terms + at, each);
      sum = vi_add_terms(sum, each, ES_Q8_SUM_SHIFT, count);
    }
    const es_divisor by = divisor_of(sum, wide);
    ES_EACH_LANES(row, vi_store_probabilities(row.out, at, vi_divide(vi_load(terms + at), by), wide,
                                              lowest_output(wide), count));
  }
}

/* More entries than there are gaps: one table serves them all. Its frame stays apart. */
__attribute__((noinline)) static void softmax_by_table(const int8_t *input, int32_t rows,
                                                       int32_t length, int32_t mult, int32_t shift,
                                                       int32_t diff_min, void *output, bool wide) {
  const logits l = logits_of(mult, shift, diff_min);
  uint32_t term_of_gap[GAPS];
  int32_t gap = 0;
  for (; gap < GAPS && -gap >= l.lowest; gap += ES_LANES)
    vi_store(term_of_gap + gap, terms_of(vi_add(vi_lane_numbers(), gap), l));
  for (; gap < GAPS; gap += ES_LANES) vi_store(term_of_gap + gap, vi_set(0));

  es_row row = {(const uint8_t *)input, output, (size_t)length, 1};
  for (; rows; rows--, row.in += row.length, row.out += row.length << wide) {
    const uint32_t maximum = es_q8_maximum(row, INT8_FLIP);
    const es_divisor by =
        divisor_of(es_q8_sum(row, term_of_gap, INT8_FLIP, maximum, ES_Q8_SUM_SHIFT), wide);
    if (wide)
      es_q8_write(row, term_of_gap, INT8_FLIP, maximum, by, true, lowest_output(true));
    else
      es_q8_write(row, term_of_gap, INT8_FLIP, maximum, by, false, lowest_output(false));
  }
}

ES_INLINE void softmax_s8(const int8_t *input, int32_t rows, int32_t length, int32_t mult,
                          int32_t shift, int32_t diff_min, void *output, bool wide) {
  if (rows < 1 || length < 1) return;
  if ((size_t)rows * (size_t)length > GAPS)
    softmax_by_table(input, rows, length, mult, shift, diff_min, output, wide);
  else
    softmax_by_entry(input, rows, length, mult, shift, diff_min, output, wide);
}

void arm_softmax_s8(const int8_t *input, int32_t num_rows, int32_t row_size, int32_t mult,
                    int32_t shift, int32_t diff_min, int8_t *output) {
  softmax_s8(input, num_rows, row_size, mult, shift, diff_min, output, false);
}

void arm_softmax_s8_s16(const int8_t *input, int32_t num_rows, int32_t row_size, int32_t mult,
                        int32_t shift, int32_t diff_min, int16_t *output) {
  softmax_s8(input, num_rows, row_size, mult, shift, diff_min, output, true);
}

arm_cmsis_nn_status arm_softmax_s16(const int16_t *input, int32_t num_rows, int32_t row_size,
                                    int32_t mult, int32_t shift,
                                    const cmsis_nn_softmax_lut_s16 *softmax_params,
                                    int16_t *output) {
  if (!softmax_params || !softmax_params->exp_lut || !softmax_params->one_by_one_lut)
    return ARM_CMSIS_NN_ARG_ERROR;
  if (row_size < 1) return ARM_CMSIS_NN_SUCCESS;
  if (shift > 31) shift = 31;
  /* A negative multiplier puts every entry at the table's end, as 0 does. */
  const es_positions to = es_positions_of((es_multiplier){mult < 0 ? 0 : mult, shift});
  for (; num_rows > 0; num_rows--, input += row_size, output += row_size) {
    es_row row = {(const uint8_t *)input, (uint8_t *)output, (size_t)row_size, 1};
    const int32_t maximum = es_q16_maximum(row);
    if (shift >= 16) { /* a gap could overflow, so narrow it first */
      const int32_t lowest = maximum - (int32_t)widest_shifted(shift);
      for (int32_t i = 0; i < row_size; i++)
        output[i] = input[i] < lowest ? (int16_t)lowest : input[i];
      row.in = row.out;
    }
    es_q16_softmax(row, maximum, to, softmax_params->exp_lut, softmax_params->one_by_one_lut);
  }
  return ARM_CMSIS_NN_SUCCESS;
}
