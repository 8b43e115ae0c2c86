/* Per-tensor 8-bit rows never evaluate exp. An entry's gap, its steps below the row's maximum, has
 * only 256 values. Both exp(-gain * gap) and gain * gap split into a table for each nibble. */
#ifndef ES_KERNELS_BYTES_H
#define ES_KERNELS_BYTES_H

#include "row_passes.h"

#define BYTES BUNDLE_LANES
#define STRIDE (4 * BYTES) /* what a loop along a row takes at a time */

static inline bool reads_bytes(const es_plan *plan) {
  return es_type_size(plan->input.type) == 1 && plan->descriptor.beta && !es_has_bias(plan);
}

static inline bool writes_bytes(const es_plan *plan) {
  return es_type_size(plan->output.type) == 1 && !plan->output.channels;
}

/* Whether the output's steps are wide enough for plain additions. The rounding in a chain of 256
 * terms, even with the maximum's among them, then moves a result by under 0.004 of a step. */
static inline bool writes_coarse_bytes(const es_plan *plan) {
  return writes_bytes(plan) && plan->output.scale >= (keeps_terms(plan) ? 1.0 / 256 : 1.0 / 64);
}

#define fill_byte_tables ES_NAME(fill_byte_tables)
void fill_byte_tables(const es_plan *plan, byte_tables *t);

/* Of a batch's rows, as stored. It sets the batch's own maxima too. */
#define find_byte_maxima ES_NAME(find_byte_maxima)
void find_byte_maxima(const byte_tables *t, const batch *b, const uint8_t *x, uint8_t *maxima);

/* 0, 1, 2, ... */
INLINE vbytes byte_numbers(void) {
  uint8_t numbers[BYTES];
  for (size_t i = 0; i < BYTES; i++) numbers[i] = (uint8_t)i;
  return vb_load(numbers);
}

/* As in row_passes.h, a row's tail is its last BYTES elements, which overlap the vector before.
 * This is 255 where they do. */
INLINE vbytes repeated_bytes(size_t length) {
  return vb_greater_signed(vb_set(-length % BYTES), byte_numbers());
}

/* Log-softmax of each row's maximum, in 8.8 steps above the lowest: the low 16 bits of a rounded
 * real. `zero` is the steps of a result of 0, plus a half. */
INLINE vbits log_starts(vreal log_sums, real output_gain, real zero) {
  const vreal steps = v_fma(log_sums, v_set(-output_gain), v_set(zero));
  return v_bits(v_fma(v_max(steps, v_set(0)), v_set(256), v_set(ROUNDER)));
}

/* From 8 bits to 8 bits, without leaving them. */
#define write_log_bytes ES_NAME(write_log_bytes)
write_fn write_log_bytes;

#ifdef SIMD_SHORTS
/* Puts a sum in integers in place, if that is exact enough for the plan's 8-bit output. It keeps no
 * terms, so softmax must then write by table. */
#define prepare_short_sums ES_NAME(prepare_short_sums)
bool prepare_short_sums(const es_plan *plan, passes *p);

#define suits_output_tables ES_NAME(suits_output_tables)
bool suits_output_tables(const es_plan *plan);
#define prepare_output_tables ES_NAME(prepare_output_tables)
void prepare_output_tables(passes *p);
#endif

#endif
