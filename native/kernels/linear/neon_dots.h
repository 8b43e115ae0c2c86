/* The inner loop for NEON with dot products. Each vector of a tile holds two rows. */
#include "neon_loads.h"

/* Their 24 sums, 3 vectors of inputs and 4 of weights take all the registers but one. */
#define MOST_DOT_ROWS 6

/* Reads `count` vectors of a grain, and steps to the next grain. */
INLINE void read_inputs(size_t count, tile *t, int8x16_t v[]) {
  EACH (i, (count - 1) / 2) READ_TWO(v + 2 * i, t->rows, 32);
#define READ_LAST(done)                                                                            \
  if ((count - 1) / 2 * 32 == done) {                                                              \
    if (count % 2)                                                                                 \
      READ_ONE(v[count - 1], t->rows, TILE_ROWS *GRAIN - done);                                    \
    else                                                                                           \
      READ_TWO(v + count - 2, t->rows, TILE_ROWS * GRAIN - done);                                  \
  }
  READ_LAST(0) READ_LAST(32)
}

#define ADD_DOTS(sums, weights, inputs, lane)                                                      \
  ({                                                                                               \
    int32x4_t added = sums;                                                                        \
    __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[" #lane "]"                                        \
                     : "+w"(added)                                                                 \
                     : "w"(weights), "w"(inputs));                                                 \
    added;                                                                                         \
  })

INLINE void multiply_by_dots(size_t rows, tile t) {
  int32x4_t sums[MOST_DOT_ROWS][4];
  EACH (r, rows)
    EACH (v, 4) sums[r][v] = vdupq_n_s32(0);
  for (const int8_t *end = t.weights + ES_PANEL_OUTPUTS * t.depth; t.weights < end;) {
    /* A grain's weights come in four parts. Each is read while the one before it is multiplied. */
    int8x16_t inputs[MOST_DOT_ROWS / 2], weights[2][2];
    READ_TWO(weights[0], t.weights, 32);
    EACH (part, 4 * TURN) {
      if (part % 4 == 0) read_inputs((rows + 1) / 2, &t, inputs);
      if (part + 1 < 4 * TURN) READ_TWO(weights[(part + 1) % 2], t.weights, 32);
      if (part % 2) prefetch(t.ahead + part / 2 * STEP_BYTES);
      EACH (r, rows)
        EACH (v, 2)
          sums[r][part % 2 * 2 + v] =
              BY_LANE(ADD_DOTS, sums[r][part % 2 * 2 + v], weights[part % 2][v], inputs[r / 2],
                      r % 2 * 2 + part / 2 % 2);
    }
    t.ahead += 2 * TURN * STEP_BYTES;
  }
  EACH (r, rows)
    EACH (v, 4) vst1q_s32(t.sums + r * ES_STRIP_OUTPUTS + 4 * v, sums[r][v]);
}
