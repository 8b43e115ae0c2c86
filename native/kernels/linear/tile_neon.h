/* The inner loop for NEON without dot products. No byte is -128, so two products fit 16 bits. Those
 * are then added pairwise to the sums, where each output has two lanes. It takes half a panel. */
#include "neon_loads.h"

#define FAMILY "byte_pairs"

/* `read_inputs` repeats each of a row's two fours through a vector, or on armv7 through half of
 * one. `add_products` multiplies them by eight outputs' weights for the early four, and for the
 * late. */
#ifdef __aarch64__
#define TILE_ROWS 4
typedef int32x4x2_t repeated;

INLINE repeated read_inputs(tile *t) {
  t->rows += GRAIN;
  return vld2q_dup_s32((const int32_t *)(t->rows - GRAIN));
}

INLINE void add_products(int32x4_t sums[4], repeated x, const int8x16_t early[2],
                         const int8x16_t late[2]) {
  int16x8_t p[4];
  __asm__ volatile("smull %4.8h, %8.8b, %12.8b\n\tsmull2 %5.8h, %8.16b, %12.16b\n\t"
                   "smull %6.8h, %9.8b, %12.8b\n\tsmull2 %7.8h, %9.16b, %12.16b\n\t"
                   "smlal %4.8h, %10.8b, %13.8b\n\tsmlal2 %5.8h, %10.16b, %13.16b\n\t"
                   "smlal %6.8h, %11.8b, %13.8b\n\tsmlal2 %7.8h, %11.16b, %13.16b\n\t"
                   "sadalp %0.4s, %4.8h\n\tsadalp %1.4s, %5.8h\n\t"
                   "sadalp %2.4s, %6.8h\n\tsadalp %3.4s, %7.8h"
                   : "+w"(sums[0]), "+w"(sums[1]), "+w"(sums[2]), "+w"(sums[3]), "=&w"(p[0]),
                     "=&w"(p[1]), "=&w"(p[2]), "=&w"(p[3])
                   : "w"(early[0]), "w"(early[1]), "w"(late[0]), "w"(late[1]), "w"(x.val[0]),
                     "w"(x.val[1]));
}

#else
#define TILE_ROWS 2
typedef int8x16_t repeated;

INLINE repeated read_inputs(tile *t) {
  repeated inputs;
  __asm__ volatile("vld2.32 {%e0[], %f0[]}, [%1]!" : "=w"(inputs), "+r"(t->rows) : : "memory");
  return inputs;
}

INLINE void add_products(int32x4_t sums[4], repeated x, const int8x16_t early[2],
                         const int8x16_t late[2]) {
  int16x8_t p[2];
  EACH (i, 2)
    __asm__ volatile("vmull.s8 %q2, %e4, %e6\n\tvmull.s8 %q3, %f4, %e6\n\t"
                     "vmlal.s8 %q2, %e5, %f6\n\tvmlal.s8 %q3, %f5, %f6\n\t"
                     "vpadal.s16 %q0, %q2\n\tvpadal.s16 %q1, %q3"
                     : "+w"(sums[2 * i]), "+w"(sums[2 * i + 1]), "=&w"(p[0]), "=&w"(p[1])
                     : "w"(early[i]), "w"(late[i]), "w"(x));
}
#endif

INLINE void multiply_by_pairs(size_t rows, tile t) {
  int32x4_t sums[TILE_ROWS][4];
  EACH (r, rows)
    EACH (v, 4) sums[r][v] = vdupq_n_s32(0);
  for (size_t done = 0; done < t.depth; done += TURN * GRAIN) {
    EACH (grain, TURN) {
      int8x16_t early[2], late[2];
      repeated inputs[2] = {read_inputs(&t)};
      READ_TWO(early, t.weights, STEP_BYTES);
      READ_TWO(late, t.weights, STEP_BYTES);
      prefetch(t.ahead + 2 * grain * STEP_BYTES);
      EACH (r, rows) {
        if (r + 1 < rows) inputs[(r + 1) % 2] = read_inputs(&t);
        add_products(sums[r], inputs[r % 2], early, late);
      }
      t.rows += (TILE_ROWS - rows) * GRAIN;
    }
    t.ahead += 2 * TURN * STEP_BYTES;
  }
  EACH (r, rows)
    EACH (v, 2) {
      const int32x4x2_t lanes = vuzpq_s32(sums[r][2 * v], sums[r][2 * v + 1]);
      vst1q_s32(t.sums + r * ES_STRIP_OUTPUTS + 4 * v, vaddq_s32(lanes.val[0], lanes.val[1]));
    }
}

INLINE void multiply_tile(size_t rows, size_t panels, tile t) {
  (void)panels;
  for (size_t half = 0; half < 2; half++) multiply_by_pairs(rows, half_of(t, half));
}
