/* The inner loop for NEON without dot products. No byte is -128, so two products fit 16 bits. Those
 * are then added pairwise to the sums, where each output has two lanes. It takes half a panel. */
#include "neon_loads.h"

#define FAMILY "byte_pairs"

/* `repeated` is a row's grain, with each four repeated through a vector, or on armv7 half of one.
 * `add_products` multiplies it by eight outputs' weights for the early four and for the late four.
 * Meanwhile it reads the next grain from `*next`, and then adds `step` to that. */
#ifdef __aarch64__
#define TILE_ROWS 4

typedef struct repeated {
  int32x4_t early, late;
} repeated;

INLINE repeated repeat(const int32_t *grain) {
  return (repeated){vld1q_dup_s32(grain), vld1q_dup_s32(grain + 1)};
}

INLINE void add_products(int32x4_t sums[4], repeated *x, const int8x16_t early[2],
                         const int8x16_t late[2], const int8_t **next, size_t step) {
  /* The load needs neighbouring registers. */
  register int32x4_t a __asm__("v0") = x->early, b __asm__("v1") = x->late;
  int16x8_t p[4];
  __asm__ volatile("smull %4.8h, %11.8b, v0.8b\n\tsmull2 %5.8h, %11.16b, v0.16b\n\t"
                   "smull %6.8h, %12.8b, v0.8b\n\tsmull2 %7.8h, %12.16b, v0.16b\n\t"
                   "smlal %4.8h, %13.8b, v1.8b\n\tsmlal2 %5.8h, %13.16b, v1.16b\n\t"
                   "smlal %6.8h, %14.8b, v1.8b\n\tsmlal2 %7.8h, %14.16b, v1.16b\n\t"
                   "ld2r {v0.4s, v1.4s}, [%10], %15\n\t"
                   "sadalp %0.4s, %4.8h\n\tsadalp %1.4s, %5.8h\n\t"
                   "sadalp %2.4s, %6.8h\n\tsadalp %3.4s, %7.8h"
                   : "+w"(sums[0]), "+w"(sums[1]), "+w"(sums[2]), "+w"(sums[3]), "=&w"(p[0]),
                     "=&w"(p[1]), "=&w"(p[2]), "=&w"(p[3]), "+w"(a), "+w"(b), "+r"(*next)
                   : "w"(early[0]), "w"(early[1]), "w"(late[0]), "w"(late[1]), "r"(step)
                   : "memory");
  *x = (repeated){a, b};
}

#else
#define TILE_ROWS 2

typedef int32x4_t repeated;

INLINE repeated repeat(const int32_t *grain) {
  return vcombine_s32(vld1_dup_s32(grain), vld1_dup_s32(grain + 1));
}

INLINE void add_products(int32x4_t sums[4], repeated *x, const int8x16_t early[2],
                         const int8x16_t late[2], const int8_t **next, size_t step) {
  int16x8_t p[3];
  __asm__ volatile(
      "vmull.s8 %q4, %e9, %e7\n\tvmull.s8 %q5, %f9, %e7\n\tvmull.s8 %q6, %e10, %e7\n\t"
      "vmlal.s8 %q4, %e11, %f7\n\tvmlal.s8 %q5, %f11, %f7\n\tvmlal.s8 %q6, %e12, %f7\n\t"
      "vpadal.s16 %q0, %q4\n\tvmull.s8 %q4, %f10, %e7\n\t"
      "vpadal.s16 %q1, %q5\n\tvmlal.s8 %q4, %f12, %f7\n\t"
      "vld2.32 {%e7[], %f7[]}, [%8], %13\n\t"
      "vpadal.s16 %q2, %q6\n\tvpadal.s16 %q3, %q4"
      : "+w"(sums[0]), "+w"(sums[1]), "+w"(sums[2]), "+w"(sums[3]), "=&w"(p[0]), "=&w"(p[1]),
        "=&w"(p[2]), "+&w"(*x), "+r"(*next)
      : "w"(early[0]), "w"(early[1]), "w"(late[0]), "w"(late[1]), "r"(step)
      : "memory");
}
#endif

/* It reads a grain past the tile's end. The workspace has the rows' scales there, if no other tile.
 */
INLINE void multiply_by_pairs(size_t rows, tile t) {
  int32x4_t sums[TILE_ROWS][4];
  EACH (r, rows)
    EACH (v, 4) sums[r][v] = vdupq_n_s32(0);
  repeated x = repeat((const int32_t *)t.rows);
  t.rows += rows > 1 ? GRAIN : TILE_ROWS * GRAIN;
  for (size_t done = 0; done < t.depth; done += TURN * GRAIN) {
    EACH (grain, TURN) {
      int8x16_t early[2], late[2];
      READ_TWO(early, t.weights, STEP_BYTES);
      READ_TWO(late, t.weights, STEP_BYTES);
      prefetch(t.ahead + 2 * grain * STEP_BYTES);
      EACH (r, rows) {
        const bool reads_last_row = (r + 2) % rows == 0;
        add_products(sums[r], &x, early, late, &t.rows,
                     reads_last_row ? (TILE_ROWS - rows + 1) * GRAIN : GRAIN);
      }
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
  for (size_t half = 0; half < 2; half++) multiply_by_pairs(rows, part_of(t, half, 2));
}
