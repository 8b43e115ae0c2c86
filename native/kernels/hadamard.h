/* The Walsh-Hadamard transform of floats, without its normalising factor. It spreads an outlier
 * over all the numbers, so that rounding them to bytes costs less.
 *
 * Its stages pair the numbers that lie 1, 2, 4, ... apart, in that order. So its bits are the same
 * for every width of vector. */
#ifndef ES_KERNELS_HADAMARD_H
#define ES_KERNELS_HADAMARD_H

#include "simd/simd.h"

/* The stages within each of `count` vectors. */
INLINE void hadamard_within(size_t count, vreal v[]) {
#if LANES > 1
  static const real signs[4][16] = {{1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1},
                                    {1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1},
                                    {1, 1, 1, 1, -1, -1, -1, -1, 1, 1, 1, 1, -1, -1, -1, -1},
                                    {1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1, -1}};
  EACH (stage, __builtin_ctz(LANES))
    EACH (i, count) v[i] = v_fma(v[i], v_load(signs[stage]), v_swap_lanes(v[i], 1u << stage));
#else
  (void)count, (void)v;
#endif
}

/* The stages between `count` vectors, lane by lane. `count` is a power of two. */
INLINE void hadamard_across(size_t count, vreal v[]) {
  EACH (stage, __builtin_ctz((unsigned)count))
    EACH (pair, count / 2) {
      const size_t distance = (size_t)1 << stage, i = pair + pair / distance * distance;
      const vreal a = v[i], b = v[i + distance];
      v[i] = a + b;
      v[i + distance] = a - b;
    }
}

#endif
