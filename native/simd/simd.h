/* The vector vocabulary. ES_SIMD names the header that supplies it, for `real` of ES_REAL_BITS.
 *
 * Types
 *   vreal     LANES reals; + - * / work on it
 *   vbits     LANES unsigned integers as wide as a real; C's integer operators work on it
 *   vmask     a truth value for each lane
 *   BUNDLE    how many independent vectors a loop interleaves to hide latency: 1 or 4
 *
 * Words (memory needs no alignment)
 *   v_set, v_load, v_store
 *   v_fma(a, b, c), v_fms(a, b, c)   a * b + c and a * b - c; fused where the hardware can
 *   v_max(a, b), v_min(a, b)         NaN where b is NaN; either operand where only a is
 *   v_equal, v_less                  false for NaN
 *   v_select(m, a, b), v_clear(m, a) m ? a : b, and m ? 0 : a
 *   v_tally(counts, m)               adds 1 where m holds
 *   v_any(m), v_count(m)             whether it holds in any lane, and in how many
 *   v_zero_bytes(p)                  which of LANES bytes are 0
 *   v_reduce_max, v_reduce_sum       to one real, always in the same order
 *
 * In float32
 *   v_max_magnitude(a, b)            the larger of |a| and a magnitude b; NaN if either is
 *   v_from_signed(bits)              32-bit signed integers, as reals
 *   v_swap_lanes(v, distance)        lane i gets lane i ^ distance, for a constant power of two;
 * not scalar
 *
 * With SIMD_CODECS; otherwise storage.h goes lane by lane through decoders/
 *   v_load_TYPE, v_store_TYPE        float16, bfloat16, int8, uint8, int16, rounding as decoders/
 *   v_store_bytes(p, v, is_signed)   a whole bundle as int8 or uint8
 *
 * With SIMD_WIDENS, in double; likewise
 *   v_load_TYPE, v_store_TYPE        float32, int8, uint8, int16
 *
 * With SIMD_TRANSPOSES; otherwise kernels copy element by element
 *   v_load_pairs, v_load_triples     lane i of v[c] is p[2 * i + c], or p[3 * i + c]
 *   v_load_quads(p, stride, v)       lane i of v[c] is p[stride * i + c], for c below 4
 *   and the v_store_ of each
 *   v_store_sums(p, v)               p[c] is the sum of the lanes of v[c], for c below 4
 *
 * In float32, for 8-bit tables
 *   vbytes                           BUNDLE * LANES uint8_t; + - ^ & | work on it
 *   vb_set, vb_max, vb_max_signed, vb_reduce_max, vb_high_nibbles, vb_subtract_saturated
 *   vb_equal, vb_greater_signed      255 or 0 in each byte
 *   vb_round(v)                      a bundle as signed bytes, where each rounds to one
 *   vb_count(m)                      how many bytes of such a mask are 255
 *   vb_shuffle(entries, index)       picks from 16 bytes in memory
 *   vtable, v_table(entries)         16 floats, laid out for v_lookup
 *   v_lookup(table, index, v)        a bundle of entries, in any fixed order; index 255 gives 0
 *   vb_arrange(index)                reorders bytes so that v_lookup gives them in memory order
 *
 * With SIMD_BYTE_PARTS, which sees vbytes as parts of 16 bytes
 *   vb_load_parts(p, apart)          the parts lie `apart` bytes apart, the first at p
 *   vb_store_parts(p, apart, v)      likewise
 *   vb_zip_low, vb_zip_high          interleave the low, or high, halves of two vectors' parts
 *
 * With SIMD_SHORTS, where a lookup of floats is slow. It sees vbytes as signed 16-bit items too
 *   vb_shift_right(v, bits)          each byte, by 1 to 7 bits
 *   vb_shuffle_or_zero(entries, i)   as vb_shuffle, but 0 for an index past the entries
 *   vpage, vb_load_page(p)           PAGE bytes
 *   vb_look_up(page, index)          picks from those, or gives 0
 *   vs_max, vs_min
 *   vs_multiply_high(a, b)           a * b / 2^15, rounded
 *   vs_sums, vs_dot(a, b, sums)      adds two of the items' products to each 32-bit lane
 *
 * With SIMD_LANE_PRODUCTS, which multiply by one lane of `b`
 *   v_fma_lane(a, b, lane, c)
 *   v_dot_lane(a, b, lane, sums)     in place of v_dot
 *
 * With SIMD_DOTS, which sees each lane as two 16-bit items or, under ES_BYTE_DOTS, as four bytes
 *   dot_item                         the type of one
 *   vdots                            32-bit sums, in the instruction's own type; cast to vbits
 *   v_dot(a, b, sums)                adds each lane's dot product; bytes of `a` are unsigned
 *   DOT_OFFSET                       128 if the items of `b` are signed, or else 0
 *
 * With SIMD_DOTS but not ES_BYTE_DOTS
 *   vpairs                           16-bit sums, which wrap
 *   v_dot_pairs(a, b, sums)          adds to each the dot product of two bytes, which saturates;
 *                                    those of `a` are unsigned
 *   v_join_pairs(sums)               the sum of each lane's two sums, as signed
 *   v_sqrt
 */
#ifndef ES_SIMD_H
#define ES_SIMD_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* A loop over a few vectors, unrolled so that they stay in registers. */
#define EACH(i, count) _Pragma("GCC unroll 16") for (size_t i = 0; i < (size_t)(count); i++)

/* A loop over the first element of each vector that holds some of `count` elements. */
#define EACH_VECTOR(i, count) for (size_t i = 0, i##_end = (count); i < i##_end; i += LANES)

#if ES_REAL_BITS == 32
typedef float real;
typedef uint32_t real_bits;
#define REAL_TYPE ES_FLOAT32
#define REAL_MAX FLT_MAX
#define FRACTION_BITS 23
#define EXPONENT_BIAS 127
#else
typedef double real;
typedef uint64_t real_bits;
#define REAL_TYPE ES_FLOAT64
#define REAL_MAX DBL_MAX
#define FRACTION_BITS 52
#define EXPONENT_BIAS 1023
#endif

/* A sum with this has no fraction, and holds the nearest integer in its low bits. */
#define ROUNDER ((real)((real_bits)3 << (FRACTION_BITS - 1)))

#define SIMD_QUOTE(name) #name
#define SIMD_HEADER(isa) SIMD_QUOTE(isa.h)
#include SIMD_HEADER(ES_SIMD)

#define BUNDLE_LANES (BUNDLE * LANES)

INLINE vbits v_bits(vreal v) {
  vbits bits;
  memcpy(&bits, &v, sizeof bits);
  return bits;
}

INLINE vreal v_from_bits(vbits bits) {
  vreal v;
  memcpy(&v, &bits, sizeof v);
  return v;
}

/* Integers below 2^22, as reals. */
INLINE vreal v_from_counts(vbits counts) {
  return v_from_bits(counts + v_bits(v_set(ROUNDER))) - v_set(ROUNDER);
}

/* 0, 1, 2, ... */
INLINE vreal v_lane_numbers(void) {
  static const real numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return v_load(numbers);
}

#if ES_REAL_BITS == 32
INLINE vbytes vb_load(const void *p) {
  vbytes v;
  memcpy(&v, p, sizeof v);
  return v;
}

INLINE void vb_store(void *p, vbytes v) { memcpy(p, &v, sizeof v); }

/* Each moves four vectors, and steps `p` past them. gcc 12 would spend instructions on the step,
 * and split the pairs. */
#if defined(ES_SIMD_NEON) && defined(__aarch64__)
INLINE void vb_read_four(const uint8_t **p, vbytes v[4]) {
  __asm__("ldp %q2, %q3, [%4, #32]\n\tldp %q0, %q1, [%4], #64"
          : "=w"(v[0]), "=w"(v[1]), "=w"(v[2]), "=w"(v[3]), "+r"(*p)
          : "m"(*(const uint8_t(*)[64]) * p));
}
INLINE void vb_write_four(uint8_t **p, const vbytes v[4]) {
  __asm__("stp %q4, %q5, [%1, #32]\n\tstp %q2, %q3, [%1], #64"
          : "=m"(*(uint8_t(*)[64]) * p), "+r"(*p)
          : "w"(v[0]), "w"(v[1]), "w"(v[2]), "w"(v[3]));
}
#else
INLINE void vb_read_four(const uint8_t **p, vbytes v[4]) {
  EACH (u, 4) v[u] = vb_load(*p + u * sizeof(vbytes));
  *p += 4 * sizeof(vbytes);
}
INLINE void vb_write_four(uint8_t **p, const vbytes v[4]) {
  EACH (u, 4) vb_store(*p + u * sizeof(vbytes), v[u]);
  *p += 4 * sizeof(vbytes);
}
#endif
#endif

#endif
