/* The vocabulary of the fixed-point kernels: four 32-bit integers at a time with Helium, and one on
 * any other core. Both give the same bits.
 *
 * vint holds ES_LANES integers. C's operators work on it as on uint32_t. A word with a `count`
 * touches only that many lanes, and loads 0 into the others. Where a word has a plain integer for
 * an operand, so has Helium's instruction, which spares one of its eight vector registers.
 *   vi_set(value), vi_first(v), vi_lane_numbers()
 *   vi_load_bytes(p, count)                zero-extends
 *   vi_load_shorts(p, count)               sign-extends; `p` needs no alignment
 *   vi_store_bytes, vi_store_shorts        keep the low bits
 *   vi_load(p), vi_store(p, v)             of aligned words
 *   vi_gather(table, index, count)         of aligned words
 *   vi_gather_shorts(table, index, count)  of aligned int16_t
 *   vi_add(v, n)
 *   vi_shift(v, bits), vi_shift_rounded    right, by up to 31; the second rounds a v below 2^31
 *   vi_high_product(a, b)                  a * b / 2^32, rounded down
 *   vi_reduce_sum(sum, v, count)           adds lanes to a 64-bit sum
 *
 * These read the lanes as signed, and round halves up
 *   vi_max(v, low), vi_min(v, high)
 *   vi_saturate_short(v)                   sets only the low 16 bits
 *   vi_select_zero(a, x, y)                a == 0 ? x : y
 *   vi_clear_negative(a, v)                a < 0 ? 0 : v
 *   vi_shift_signed(v, bits)               right, and rounded down
 *   vi_multiply_add(a, b, n)               a * b / 2^31 + n, for an `a` within 2^30 of 0
 *   vi_times(v, factor, n)                 v * factor + n
 *   vi_times_unless(v, x, bit, m)          v * m / 2^31 where `x` lacks that bit, or else v
 *   vi_reduce_max(maximum, v, count)       folds lanes into a running maximum
 *   vi_total(v, count)                     the sum of the lanes
 *
 * ES_BYTE_LANES bytes at a time
 *   es_reduce_bytes(maximum, p, flip, count)  folds each byte XOR `flip` into a running maximum
 */
#ifndef ES_FIXED_POINT_LANES_H
#define ES_FIXED_POINT_LANES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define ES_INLINE static inline __attribute__((always_inline))

#if defined(__ARM_FEATURE_DSP) && __ARM_ARCH_PROFILE == 'M'
#define ES_HAVE_DSP 1 /* gcc never picks its instructions by itself */
#else
#define ES_HAVE_DSP 0
#endif

/* For numbers that are not negative. */
ES_INLINE int32_t es_add_saturated(int32_t a, int32_t b) {
#if ES_HAVE_DSP
  __asm__("qadd %0, %1, %2" : "=r"(a) : "r"(a), "r"(b));
  return a;
#else
  const uint32_t sum = (uint32_t)a + (uint32_t)b;
  return sum > INT32_MAX ? INT32_MAX : (int32_t)sum;
#endif
}

/* c + a * b / 2^32, with halves rounded up, and wrapping. */
ES_INLINE int32_t es_add_product(int32_t c, int32_t a, int32_t b) {
#if ES_HAVE_DSP
  int32_t sum;
  if (__builtin_constant_p(c) && c == 0)
    __asm__("smmulr %0, %1, %2" : "=r"(sum) : "r"(a), "r"(b));
  else
    __asm__("smmlar %0, %1, %2, %3" : "=r"(sum) : "r"(a), "r"(b), "r"(c));
  return sum;
#else
  return (int32_t)((uint32_t)c + (uint32_t)(((int64_t)a * b + 0x80000000) >> 32));
#endif
}

/* The number whole + fraction / 2^32. The fraction is even. */
typedef struct es_factor {
  int32_t whole, fraction;
} es_factor;

/* mantissa * 2^(exponent - 31), for an exponent from 0 to 31. */
ES_INLINE es_factor es_factor_of(int32_t mantissa, int exponent) {
  const uint32_t fraction = (uint32_t)mantissa << exponent << 1;
  return (es_factor){(mantissa >> (31 - exponent)) + (int32_t)(fraction >> 31), (int32_t)fraction};
}

#if defined(__ARM_FEATURE_MVE) && !defined(__ARM_BIG_ENDIAN)
#include "lanes_helium.h"
#else
#include "lanes_scalar.h"
#endif

/* One row of a tensor, and of its result. It is never empty. */
typedef struct es_row {
  const uint8_t *in;
  uint8_t *out;
  size_t length, stride;
} es_row;

/* Runs a statement for the `count` entries at index `at`, until the row is done. The compiler makes
 * one copy for whole vectors, and one for the tail or for entries that lie apart. */
#define ES_EACH_OF(lanes, row, ...)                                                                \
  do {                                                                                             \
    size_t at = 0, left = (row).length, step = 1;                                                  \
    if ((lanes) > 1 && (row).stride == 1) {                                                        \
      const size_t count = (lanes);                                                                \
      size_t times = left / count;                                                                 \
      if (times) do {                                                                              \
          __VA_ARGS__;                                                                             \
        } while (at += count, --times);                                                            \
      if (!(step = left %= count)) break;                                                          \
    }                                                                                              \
    do {                                                                                           \
      const size_t count = step;                                                                   \
      __VA_ARGS__;                                                                                 \
    } while (at += (row).stride, left -= step);                                                    \
  } while (0)

#define ES_EACH_LANES(row, ...) ES_EACH_OF(ES_LANES, row, __VA_ARGS__)

#endif
