/* What the products in integers share.
 *
 * Each lane holds a unit of PACK numbers, whose dot product is one step. They are 16-bit words, or
 * bytes where a file is compiled a second time for a CPU that has byte dot products. A weight then
 * takes two planes of bytes. */
#ifndef ES_KERNELS_ATTENTION_DOTS_H
#define ES_KERNELS_ATTENTION_DOTS_H

#include "tile.h"

#define PACK (sizeof(real) / sizeof(dot_item))
#define PLANES (PACK / 2)
#define LARGEST_WEIGHT (PLANES == 2 ? 65535 : 32767)

static inline size_t units_of(size_t depth) { return es_round_up(es_divide_up(depth, PACK), 4); }

#ifdef DOTS_IN_PAIRS /* which the file that includes this may define */
typedef vpairs vsums;
#else
typedef vdots vsums;
#endif

INLINE vsums add_product(vreal line, vreal items, size_t lane, vsums sums) {
#if defined(DOTS_IN_PAIRS)
  return (void)lane, v_dot_pairs(v_bits(line), v_bits(items), sums);
#elif defined(SIMD_LANE_PRODUCTS)
  return v_dot_lane(v_bits(line), v_bits(items), lane, sums);
#else
  return (void)lane, v_dot(v_bits(line), v_bits(items), sums);
#endif
}
#if REGISTERS == 16 && !defined(ES_BYTE_DOTS) /* no instruction both multiplies and adds */
#define PRODUCT_NEEDS_A_REGISTER
#endif
#include "multiply.h"

INLINE vbits broadcast_integer(const real *p) { return v_bits(v_set(load_as(REAL_TYPE, p, 0))); }

/* As exp_factors, but within 0.0001, and with the polynomial times `factor`. */
INLINE void rough_exp_factors(size_t count, vreal d[], vreal power[], exp_gain gain, real factor) {
  vreal f[BUNDLE];
  exp_reduce(count, d, power, gain, 1);
  EACH (i, count) f[i] = d[i], d[i] = v_set(rough_exp2_coefficients[0] * factor);
  EACH (c, 3)
    EACH (i, count) d[i] = v_fma(d[i], f[i], v_set(rough_exp2_coefficients[c + 1] * factor));
  EACH (i, count) power[i] = v_from_bits(v_bits(power[i]) << FRACTION_BITS);
}

INLINE vbits merge_bits(uint32_t from_low, vbits low, vbits high) {
  return (low & from_low) | (high & ~from_low);
}

/* The low halves of two numbers, side by side. */
INLINE vbits join_words(vreal low, vreal high) {
  return (v_bits(low) & 0xffff) | v_bits(high) << 16;
}

INLINE vbits join_bytes(const vreal numbers[4]) {
  return merge_bits(0xff00ff, join_words(numbers[0], numbers[2]),
                    join_words(numbers[1], numbers[3]) << 8);
}

/* A unit from PACK integers, each plus ROUNDER. */
INLINE vreal unit_of(const vreal rounded[]) {
  return v_from_bits(PACK == 2 ? join_words(rounded[0], rounded[1]) : join_bytes(rounded));
}

/* Stores the weights of four keys from `key` on, each plus ROUNDER, and returns their total, which
 * keeps a NaN. The second plane's lines follow the first's. */
INLINE vreal store_weights(real *weights, size_t key, const vreal rounded[4]) {
  if (PLANES == 1) {
    EACH (i, 2) v_store(line_of(weights, key / 2 + i, 0), unit_of(rounded + 2 * i));
  } else {
    const vbits even = join_words(rounded[0], rounded[2]), odd = join_words(rounded[1], rounded[3]);
    v_store(line_of(weights, key / 4, 0), v_from_bits(merge_bits(0xff00ff, even >> 8, odd)));
    v_store(line_of(weights, (BLOCK + key) / 4, 0), unit_of(rounded));
  }
  return ((rounded[0] - v_set(ROUNDER)) + (rounded[1] - v_set(ROUNDER))) +
         ((rounded[2] - v_set(ROUNDER)) + (rounded[3] - v_set(ROUNDER)));
}

/* What a sum starts from, to take out the zero point of the packed values. */
INLINE vbits start_of_sum(vreal total_weight, int32_t zero_point) {
  const vbits start =
      (v_bits(total_weight + v_set(ROUNDER)) - v_bits(v_set(ROUNDER))) * (uint32_t)-zero_point;
  /* The first plane counts 256 times. This rounding is at most 0.002 of a step. */
  return PLANES == 2 ? (start + 128) >> 8 : start;
}

/* Adds the stored weights' products with the packed values, times `factors`, to the recent sums. */
INLINE void add_units(size_t vectors, size_t depth, const tile *t, const key_block *b, size_t count,
                      const vbits *starts, const vreal *factors) {
  const strided_rows values = {(const char *)b->value_units,
                               (ptrdiff_t)(padded(depth) * sizeof(real))};
  for (size_t at = 0; at < depth; at += LINES) {
    vsums sums[LINES][TILE_VECTORS];
    EACH (plane, PLANES) {
      EACH (r, LINES)
        EACH (u, vectors) sums[r][u] = (vsums)(plane ? (vbits)sums[r][u] << 8 : starts[u]);
      multiply(vectors, line_of(b->weights, plane * BLOCK / 4, 0), from_item(values, at),
               es_divide_up(count, PACK), sums);
    }
    real *recent = line_of(t->recent, at, 0);
    EACH (r, LINES)
      EACH (u, vectors) {
        const vreal sum = v_from_signed((vbits)sums[r][u]);
        v_store(line_of(recent, r, u), v_fma(sum, factors[u], v_load(line_of(recent, r, u))));
      }
  }
}

#endif
