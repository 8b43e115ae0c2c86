/* The rotation that rows and weights both undergo before they are rounded. It keeps their product,
 * and spreads outliers: random signs, and then a Hadamard transform of each block. */
#ifndef ES_KERNELS_LINEAR_ROTATION_H
#define ES_KERNELS_LINEAR_ROTATION_H

#include "kernels/hadamard.h"
#include "ops/packed.h"

/* How much longer `rotate_block` makes a block. */
#define ROTATION_GAIN 16

/* The signs of the block at `first`, times what gives a block of that size the gain. */
static inline void fill_signs(size_t first, size_t size, real *signs) {
  const real gain = (real)(ROTATION_GAIN / sqrt((double)size));
  for (size_t i = 0; i < size; i++) signs[i] = es_is_negated(first + i) ? -gain : gain;
}

/* The largest magnitudes so far, in two chains. */
typedef struct extremes {
  vreal largest[2];
} extremes;

INLINE void note_extremes(size_t count, const vreal v[], extremes *e) {
  EACH (i, count) e->largest[i % 2] = v_max_magnitude(v[i], e->largest[i % 2]);
}

/* NaN unless all were finite. */
INLINE real largest_of(const extremes *e) {
  const vreal largest = v_max_magnitude(e->largest[0], e->largest[1]);
  return v_reduce_max(largest) + v_reduce_sum(largest - largest);
}

/* The most vectors that a pass transforms together, in half of the registers. */
#if LANES == 16 || (defined(__aarch64__) && LANES > 1)
#define RADIX 16
#else
#define RADIX 8
#endif

/* Does the next few stages, from the one that pairs numbers `apart` apart. The first pass also does
 * those within each vector. */
INLINE void rotation_pass(size_t size, size_t apart, const char *from, const real *signs, real *to,
                          extremes *e) {
  const size_t count = size / apart < RADIX ? size / apart : RADIX;
  vreal v[RADIX];
  for (size_t start = 0; start < size; start += count * apart)
    for (size_t at = start; at < start + apart; at += LANES) {
      EACH (i, count) v[i] = v_load(from + (at + i * apart) * sizeof(real));
      if (apart == LANES) {
        EACH (i, count) v[i] *= v_load(signs + at + i * LANES);
        hadamard_within(count, v);
      }
      hadamard_across(count, v);
      if (count * apart == size) note_extremes(count, v, e);
      EACH (i, count) v_store(to + at + i * apart, v[i]);
    }
}

INLINE void rotate_sized(size_t size, const char *from, const real *signs, real *to, extremes *e) {
  rotation_pass(size, LANES, from, signs, to, e);
  if (LANES * RADIX < size) rotation_pass(size, LANES * RADIX, (const char *)to, NULL, to, e);
  if (LANES * RADIX * RADIX < size)
    rotation_pass(size, LANES * RADIX * RADIX, (const char *)to, NULL, to, e);
}

/* `from` needs no alignment, and may be `to`. */
INLINE void rotate_block(size_t size, const void *from, const real *signs, real *to, extremes *e) {
  switch (size) {
  case 32: rotate_sized(32, from, signs, to, e); break;
  case 64: rotate_sized(64, from, signs, to, e); break;
  case 128: rotate_sized(128, from, signs, to, e); break;
  case 256: rotate_sized(256, from, signs, to, e); break;
  default: rotate_sized(512, from, signs, to, e);
  }
}

#endif
