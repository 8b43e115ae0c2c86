/* Between groups of `n` neighbouring reals, and lines that each hold one member of every group. */
#ifndef ES_KERNELS_TRANSPOSES_H
#define ES_KERNELS_TRANSPOSES_H

#include "dense.h"

#ifdef SIMD_TRANSPOSES

/* Moves member j of each of LANES groups from `flat` to line j or, without `to_lines`, back. */
INLINE void transpose_vector(bool to_lines, real *flat, real *lines, size_t n, size_t pitch) {
#define MOVE(count, j, load, store)                                                                \
  do {                                                                                             \
    vreal v[count];                                                                                \
    if (to_lines) {                                                                                \
      load;                                                                                        \
      EACH (c, count) v_store(lines + ((j) + c) * pitch, v[c]);                                    \
    } else {                                                                                       \
      EACH (c, count) v[c] = v_load(lines + ((j) + c) * pitch);                                    \
      store;                                                                                       \
    }                                                                                              \
  } while (0)
  if (n == 1)
    MOVE(1, 0, v[0] = v_load(flat), v_store(flat, v[0]));
  else if (n == 2)
    MOVE(2, 0, v_load_pairs(flat, v), v_store_pairs(flat, v));
  else if (n == 3)
    MOVE(3, 0, v_load_triples(flat, v), v_store_triples(flat, v));
  else
    for (size_t next = 0; next < n; next += 4) {
      const size_t j = es_min(next, n - 4);
      MOVE(4, j, v_load_quads(flat + j, n, v), v_store_quads(flat + j, n, v));
    }
#undef MOVE
}

#endif
#endif
