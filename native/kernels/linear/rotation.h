/* The rotation that rows and weights both undergo before they are rounded. It keeps their product,
 * and spreads outliers: random signs, and then a Hadamard transform of each block. */
#ifndef ES_KERNELS_LINEAR_ROTATION_H
#define ES_KERNELS_LINEAR_ROTATION_H

#include "kernels/hadamard.h"
#include "ops/packed.h"

/* How much longer `rotate_block` makes a block: the root of the largest size. */
#define ROTATION_GAIN 16

/* The signs of the block at `first`, times what gives a smaller block the gain of the largest. */
static inline void fill_signs(size_t first, size_t size, real *signs) {
  const real gain = (real)sqrt((double)(ES_LARGEST_BLOCK / size));
  for (size_t i = 0; i < size; i++) signs[i] = es_is_negated(first + i) ? -gain : gain;
}

INLINE vreal v_abs(vreal v) { return v_from_bits(v_bits(v) & (real_bits)-1 >> 1); }

/* The largest magnitudes so far, and zeros that become NaN at any number which is not finite. */
typedef struct extremes {
  vreal largest[2], flaws[2];
} extremes;

INLINE void note_extremes(size_t count, const vreal v[], extremes *e) {
  EACH (i, count) e->largest[i % 2] = v_max(v_abs(v[i]), e->largest[i % 2]);
  /* One in each pair will do: a flaw before the last stage spoils both, and one in it is infinite.
   */
  EACH (i, count / 2) e->flaws[i % 2] = v_fma(v[i], v_set(0), e->flaws[i % 2]);
}

/* NaN or infinite unless all were finite. */
INLINE real largest_of(const extremes *e) {
  return v_reduce_max(v_max(e->largest[0], e->largest[1])) +
         v_reduce_sum(e->flaws[0] + e->flaws[1]);
}

/* The first pass does all the stages within each group of vectors, and the second does the rest. */
INLINE void rotate_sized(size_t size, const char *from, const real *signs, real *to, extremes *e) {
  const size_t vectors = size / LANES, most = LANES == 1 ? 16 : 8;
  const size_t group = vectors < most ? vectors : most, groups = vectors / group;
  vreal v[16];
  for (size_t at = 0; at < size; at += group * LANES) {
    EACH (i, group)
      v[i] = v_load(from + (at + i * LANES) * sizeof(real)) * v_load(signs + at + i * LANES);
    hadamard_within(group, v);
    hadamard_across(group, v);
    if (groups == 1) note_extremes(group, v, e);
    EACH (i, group) v_store(to + at + i * LANES, v[i]);
  }
  for (size_t at = 0; groups > 1 && at < group * LANES; at += LANES) {
    EACH (i, groups) v[i] = v_load(to + at + i * group * LANES);
    hadamard_across(groups, v);
    note_extremes(groups, v, e);
    EACH (i, groups) v_store(to + at + i * group * LANES, v[i]);
  }
}

/* `from` needs no alignment, and may be `to`. */
INLINE void rotate_block(size_t size, const void *from, const real *signs, real *to, extremes *e) {
  switch (size) {
  case 32: rotate_sized(32, from, signs, to, e); break;
  case 64: rotate_sized(64, from, signs, to, e); break;
  case 128: rotate_sized(128, from, signs, to, e); break;
  default: rotate_sized(256, from, signs, to, e);
  }
}

#endif
