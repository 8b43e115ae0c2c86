/* The passes of an 8-bit softmax in fixed point.
 * A byte XOR `flip` is its rank: the higher, the more probable, whatever the type and the sign of
 * beta. A gap is the row's maximum rank less an entry's. */
#ifndef ES_FIXED_POINT_Q8_PASSES_H
#define ES_FIXED_POINT_Q8_PASSES_H

#include "fixed_point.h"

/* The fraction of an 8-bit row's sum. TFLite keeps it as Q12.19; ours has 64 bits. */
#define ES_Q8_SUM_BITS 19

/* From Q0.31 to that fraction. */
#define ES_Q8_SUM_SHIFT (31 - ES_Q8_SUM_BITS)

ES_INLINE uint32_t es_q8_maximum(es_row row, uint32_t flip) {
  uint32_t maximum = 0;
  ES_EACH_OF(ES_BYTE_LANES, row, maximum = es_reduce_bytes(maximum, row.in + at, flip, count));
  return maximum;
}

ES_INLINE vint vi_load_gaps(const uint8_t *in, uint32_t flip, uint32_t maximum, size_t count) {
  return maximum - (vi_load_bytes(in, count) ^ flip);
}

/* Each term loses `shift` bits on its way into the sum. */
ES_INLINE uint64_t vi_add_terms(uint64_t sum, vint terms, int shift, size_t count) {
  return vi_reduce_sum(sum, vi_shift_rounded(terms, shift), count);
}

ES_INLINE uint64_t es_q8_sum(es_row row, const uint32_t *term_of_gap, uint32_t flip,
                             uint32_t maximum, int shift) {
  uint64_t sum = 0;
  ES_EACH_LANES(row, {
    const vint gaps = vi_load_gaps(row.in + at, flip, maximum, count);
    sum = vi_add_terms(sum, vi_gather(term_of_gap, gaps, count), shift, count);
  });
  return sum;
}

/* Writes probabilities of 16 bits if `wide`, or else of 8, counted from `lowest`. */
ES_INLINE void vi_store_probabilities(uint8_t *out, size_t at, vint steps, bool wide,
                                      int32_t lowest, size_t count) {
  /* A probability of 1 is the one value that needs saturating. */
  if (wide)
    vi_store_shorts(out + 2 * at, vi_add(steps - (steps >> 16), lowest), count);
  else
    vi_store_bytes(out + at, vi_add(steps - (steps >> 8), lowest), count);
}

ES_INLINE void es_q8_write(es_row row, const uint32_t *term_of_gap, uint32_t flip, uint32_t maximum,
                           es_divisor by, bool wide, int32_t lowest) {
  ES_EACH_LANES(row, {
    const vint terms =
        vi_gather(term_of_gap, vi_load_gaps(row.in + at, flip, maximum, count), count);
    vi_store_probabilities(row.out, at, vi_divide(terms, by), wide, lowest, count);
  });
}

#endif
