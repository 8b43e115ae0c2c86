/* The inner loop for NEON with i8mm. Its instruction multiplies two rows by two outputs, over eight
 * inputs. The weights are zipped into that order as they are read, which a tall tile pays for. */
#define FAMILY "byte_matrices"
#define TILE_ROWS 12

#include "neon_dots.h"

/* Up to here, the zips would cost all that the matrices gain. */
#define FEW_ROWS 3

/* Takes half a panel: eight outputs. */
INLINE void multiply_by_matrices(size_t rows, tile t) {
  const size_t pairs = (rows + 1) / 2;
  int32x4_t sums[TILE_ROWS / 2][4];
  EACH (pair, pairs)
    EACH (v, 4) sums[pair][v] = vdupq_n_s32(0);
  for (size_t done = 0; done < t.depth; done += TURN * GRAIN) {
    EACH (grain, TURN) {
      int32x4_t early[2], late[2];
      int8x16_t weights[4], inputs[2];
      READ_TWO(early, t.weights, STEP_BYTES);
      READ_TWO(late, t.weights, STEP_BYTES);
      prefetch(t.ahead + 2 * grain * STEP_BYTES);
      EACH (v, 4) {
        weights[v] = (int8x16_t)(v % 2 ? vzip2q_s32(early[v / 2], late[v / 2])
                                       : vzip1q_s32(early[v / 2], late[v / 2]));
        IN_REGISTER(weights[v]);
      }
      EACH (pair, pairs) {
        if (pair % 2 == 0) READ_TWO(inputs, t.rows, 32);
        EACH (v, 4)
          __asm__ volatile("smmla %0.4s, %1.16b, %2.16b"
                           : "+w"(sums[pair][v])
                           : "w"(inputs[pair % 2]), "w"(weights[v]));
      }
      t.rows += TILE_ROWS * GRAIN - (pairs + 1) / 2 * 32;
    }
    t.ahead += 2 * TURN * STEP_BYTES;
  }
  EACH (r, rows)
    EACH (v, 2) {
      const int64x2_t a = (int64x2_t)sums[r / 2][2 * v], b = (int64x2_t)sums[r / 2][2 * v + 1];
      vst1q_s32(t.sums + r * ES_STRIP_OUTPUTS + 4 * v,
                (int32x4_t)(r % 2 ? vzip2q_s64(a, b) : vzip1q_s64(a, b)));
    }
}

INLINE void multiply_tile(size_t rows, size_t panels, tile t) {
  (void)panels;
  if (rows <= FEW_ROWS)
    multiply_by_dots(rows, t);
  else
    for (size_t half = 0; half < 2; half++) multiply_by_matrices(rows, half_of(t, half));
}
