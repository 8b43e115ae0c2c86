/* Per-tensor 8-bit rows never evaluate exp. An entry lies one of 256 distances k below its row's
 * pivot, and both exp(-gain * k) and gain * k split into a table for each nibble of k. */
#ifndef ES_KERNELS_BYTES_H
#define ES_KERNELS_BYTES_H

#include "passes.h"

#if ES_REAL_BITS == 32

#define BYTES BUNDLE_LANES

static inline bool reads_bytes(const es_plan *plan) {
  return es_type_size(plan->input.type) == 1 && plan->descriptor.beta;
}

static inline bool writes_bytes(const es_plan *plan) {
  return es_type_size(plan->output.type) == 1 && !plan->output.channels;
}

/* Whether a step is so wide that a plain sum of 256 terms, winner and all, moves it by under 0.004.
 */
static inline bool writes_coarse_bytes(const es_plan *plan) {
  return writes_bytes(plan) &&
         plan->output.scale >= (plan->descriptor.op == ES_SOFTMAX ? 1.0 / 256 : 1.0 / 64);
}

#define fill_byte_tables ES_NAME(fill_byte_tables)
void fill_byte_tables(const es_plan *plan, byte_tables *t);

/* floor(start - gain * k), saturated at 0, in 8.8 fixed point with a vector for each byte. The
 * three roundings to 1/256 cost 0.006 of a step. Fractions carry a bias of 128 for the signed
 * compares. */
INLINE vbytes descend(const byte_tables *t, vbytes k, vbytes start_whole, vbytes start_fraction) {
  const vbytes high = vb_high_nibbles(k), low = k & 15;
  const vbytes part = vb_shuffle(t->fraction[0], high),
               fraction = part + vb_shuffle(t->fraction[1], low);
  const vbytes borrows =
      vb_set(0) - vb_greater_signed(part, fraction) - vb_greater_signed(fraction, start_fraction);
  vbytes y = vb_subtract_saturated(start_whole, vb_shuffle(t->whole[0], high));
  return vb_subtract_saturated(vb_subtract_saturated(y, vb_shuffle(t->whole[1], low)), borrows);
}

#endif
#endif
