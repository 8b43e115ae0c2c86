/* The int16 softmax of TFLite and CMSIS-NN: exponential and reciprocal both come from interpolated
 * tables. */
#ifndef ES_FIXED_POINT_Q16_PASSES_H
#define ES_FIXED_POINT_Q16_PASSES_H

#include "fixed_point.h"

/* A table spans the positions 0 to 65535 in this many straight pieces, and holds Q0.15. */
#define ES_PIECES 512
#define ES_PIECE_BITS 7

/* From an entry less the maximum to its position: (that * factor + offset) >> shift. */
typedef struct es_positions {
  es_factor factor;
  int32_t offset;
  int shift;
} es_positions;

/* For a mantissa that is not negative, and an exponent of up to 31. A negative exponent rounds a
 * second time, with halves downwards. */
ES_INLINE es_positions es_positions_of(es_multiplier m) {
  if (m.exponent >= 0) return (es_positions){es_factor_of(m.mantissa, m.exponent), UINT16_MAX, 0};
  if (m.exponent < -16)
    return (es_positions){{0, 0}, UINT16_MAX, 0}; /* no gap is half a position */
  const int shift = -m.exponent;
  return (es_positions){es_factor_of(m.mantissa, 0),
                        (int32_t)(((uint32_t)UINT16_MAX << shift) + (1u << (shift - 1)) - 1),
                        shift};
}

ES_INLINE int32_t es_q16_maximum(es_row row) {
  int32_t maximum = INT16_MIN;
  ES_EACH_LANES(row,
                maximum = vi_reduce_max(maximum, vi_load_shorts(row.in + 2 * at, count), count));
  return maximum;
}

ES_INLINE vint vi_look_up(const int16_t *table, vint position, size_t count) {
  const vint piece = position >> ES_PIECE_BITS, along = position & ((1 << ES_PIECE_BITS) - 1);
  const vint start = vi_gather_shorts(table, piece, count),
             end = vi_gather_shorts(table + 1, piece, count);
  return start +
         vi_shift_signed(vi_add((end - start) * along, 1 << ES_PIECE_BITS >> 1), ES_PIECE_BITS);
}

/* The row's widest gap times 2^exponent must be at most 2^31. The output holds the terms between
 * the passes. */
ES_INLINE void es_q16_softmax(es_row row, int32_t maximum, es_positions to, const int16_t *exps,
                              const int16_t *reciprocals) {
  int32_t sum = 0;
  ES_EACH_LANES(row, {
    const vint below = vi_add(vi_load_shorts(row.in + 2 * at, count), -maximum);
    const vint position = vi_max(vi_shift(vi_times(below, to.factor, to.offset), to.shift), 0);
    const vint terms = vi_look_up(exps, position, count);
    vi_store_shorts(row.out + 2 * at, terms, count);
    sum = es_add_saturated(sum, vi_total(terms, count));
  });

  /* The sum's leading 17 bits, rounded, pick the reciprocal. Where it saturates, every result is 0.
   */
  const int zeros = __builtin_clz((unsigned)sum | 1);
  const uint32_t position = ((((uint32_t)sum << zeros << 1) >> 15) + 1) >> 1;
  const vint reciprocal =
      vi_look_up(reciprocals, vi_set((int32_t)(position - (position >> 16))), ES_LANES);
  ES_EACH_LANES(row, {
    const vint products = vi_load_shorts(row.out + 2 * at, count) * reciprocal;
    vi_store_shorts(row.out + 2 * at, vi_saturate_short(vi_shift_rounded(products, 31 - zeros)),
                    count);
  });
}

#endif
