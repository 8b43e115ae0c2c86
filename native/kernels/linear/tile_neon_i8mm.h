/* The inner loop for NEON with i8mm. Its instruction multiplies two rows by two outputs, over eight
 * inputs. The weights are zipped into that order as they are read, so the tile is tall and narrow.
 */
#define FAMILY "byte_matrices"
#define TILE_ROWS 24
#define SHORT_TILE(rows) ((rows) == 1 ? 1 : ((rows) + 1) / 2 * 2)

#include "neon_dots.h"

/* Up to here, the zips would cost all that the matrices gain. */
#define FEW_ROWS 2

/* Takes a quarter of a panel: four outputs. */
INLINE void multiply_by_matrices(size_t pairs, tile t) {
  int32x4_t sums[TILE_ROWS / 2][2];
  EACH (pair, pairs)
    EACH (v, 2) sums[pair][v] = vdupq_n_s32(0);
  for (size_t done = 0; done < t.depth; done += TURN * GRAIN) {
    EACH (grain, TURN) {
      int32x4_t early, late;
      int8x16_t inputs[2][2];
      __asm__ volatile("ldr %q1, [%2, %3]\n\tldr %q0, [%2], %4"
                       : "=w"(early), "=w"(late), "+r"(t.weights)
                       : "i"(STEP_BYTES), "i"(2 * STEP_BYTES)
                       : "memory");
      READ_TWO(inputs[0], t.rows, 32);
      if (grain % 2) prefetch(t.ahead + grain / 2 * 4 * STEP_BYTES);
      int32x4_t weights[2] = {vzip1q_s32(early, late), vzip2q_s32(early, late)};
      EACH (v, 2) IN_REGISTER(weights[v]);
      EACH (pair, pairs) {
        if (pair % 2 == 0 && pair + 2 < pairs) READ_TWO(inputs[(pair / 2 + 1) % 2], t.rows, 32);
        EACH (v, 2)
          __asm__ volatile("smmla %0.4s, %1.16b, %2.16b"
                           : "+w"(sums[pair][v])
                           : "w"(inputs[pair / 2 % 2][pair % 2]), "w"(weights[v]));
      }
      t.rows += TILE_ROWS * GRAIN - (pairs + 1) / 2 * 32;
    }
    t.ahead += 2 * TURN * STEP_BYTES;
  }
  EACH (pair, pairs) {
    const int64x2_t a = (int64x2_t)sums[pair][0], b = (int64x2_t)sums[pair][1];
    vst1q_s32(t.sums + 2 * pair * ES_STRIP_OUTPUTS, (int32x4_t)vzip1q_s64(a, b));
    vst1q_s32(t.sums + (2 * pair + 1) * ES_STRIP_OUTPUTS, (int32x4_t)vzip2q_s64(a, b));
  }
}

INLINE void multiply_tile(size_t rows, size_t panels, tile t) {
  (void)panels;
  if (rows <= FEW_ROWS)
    multiply_by_dots(rows, t);
  else
    for (size_t part = 0; part < 4; part++) multiply_by_matrices(rows / 2, part_of(t, part, 4));
}
