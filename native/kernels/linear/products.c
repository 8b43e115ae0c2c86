/* An instruction set's products. Its header supplies the inner loop, and says how it wants its
 * rows:
 *
 *   FAMILY             the kernel's name
 *   TILE_ROWS          rows that are multiplied together
 *   SHORT_TILE(rows)   optionally, the rows that it does when only so many are left
 *   GRAIN              a tile has this many bytes of each row in turn
 *   FLIP               128 if it wants the rows unsigned, or else 0
 *   TILE_PANELS(rows)  how many panels it takes at once with so many rows: 1, 2 or 4
 *   multiply_tile(rows, panels, t)   with the first two as constants
 */
#include "tile.h"

#if defined(ES_SIMD_SCALAR)
#include "tile_scalar.h"
#elif !defined(ES_SIMD_NEON)
#include "tile_x86.h"
#elif defined(ES_BYTE_MATRICES)
#include "tile_neon_i8mm.h"
#elif defined(ES_BYTE_DOTS)
#include "tile_neon_dot.h"
#else
#include "tile_neon.h"
#endif

#ifndef SHORT_TILE
#define SHORT_TILE(rows) (rows)
#endif

static void place_row(const int8_t *bytes, size_t depth, size_t row, int8_t *tiles) {
  typedef uint8_t grain __attribute__((vector_size(GRAIN)));
  for (size_t i = 0; i < depth; i += ES_SMALLEST_BLOCK)
    EACH (j, ES_SMALLEST_BLOCK / GRAIN) {
      grain g;
      memcpy(&g, bytes + i + j * GRAIN, GRAIN);
      g ^= FLIP;
      memcpy(tiles + (i + j * GRAIN) * TILE_ROWS + row * GRAIN, &g, GRAIN);
    }
}

/* Multiplies whole tiles of `rows` rows, from row `first` up to `end`. The first few tiles each
 * prefetch a panel of the next strip. */
INLINE void multiply_tiles(size_t rows, const factors *f, size_t first, size_t end,
                           strip_sums *sums) {
  const size_t panel_bytes = ES_PANEL_OUTPUTS * f->depth;
  const uintptr_t next = (uintptr_t)f->weights + f->panels * panel_bytes,
                  last = next + (f->panels - 1) * panel_bytes;
  uintptr_t ahead = first ? last : next;
  for (size_t panel = 0, panels; panel < f->panels; panel += panels) {
    const size_t output = panel * ES_PANEL_OUTPUTS;
    panels = panel + TILE_PANELS(rows) <= f->panels ? TILE_PANELS(rows) : 1;
    for (size_t row = first; row < end; row += rows) {
      const tile t = {f->tiles + row * f->depth,
                      f->weights + output * f->depth,
                      f->weight_sums + output * sizeof(int32_t),
                      f->depth,
                      ahead,
                      sums[row] + output};
      if (TILE_PANELS(rows) > 1 && panels > 1)
        multiply_tile(rows, TILE_PANELS(rows), t);
      else
        multiply_tile(rows, 1, t);
      if (ahead < last) ahead += panel_bytes;
    }
  }
}

/* The last tile may multiply a row too many, whose bytes are stale and whose sums are never used.
 */
static void multiply(const factors *f, strip_sums *sums) {
  size_t whole = f->rows / TILE_ROWS * TILE_ROWS;
  const size_t left = SHORT_TILE(f->rows - whole);
  if (left == TILE_ROWS) whole = f->rows;
  if (whole) multiply_tiles(TILE_ROWS, f, 0, whole, sums);
  /* Not a loop, since gcc would unroll that too late to keep the sums in registers. */
#define SHORT(n)                                                                                   \
  if (n < TILE_ROWS && n == SHORT_TILE(n) && n == left) multiply_tiles(n, f, whole, f->rows, sums)
  /* clang-format off */
  SHORT(1); SHORT(2); SHORT(3); SHORT(4); SHORT(5); SHORT(6); SHORT(8);
  SHORT(10); SHORT(12); SHORT(14); SHORT(16); SHORT(18); SHORT(20); SHORT(22);
  /* clang-format on */
}

static const products own = {TILE_ROWS, place_row, multiply};

static bool accepts(const es_plan *plan, es_needs *needs) {
  return accepts_with(plan, needs, &own);
}
static es_status prepare(es_plan *plan) { return prepare_with(plan, &own); }
static const es_kernel kernel = {FAMILY, false, accepts, prepare, run_linear};

const es_kernel *const ES_KERNELS(linear)[] = {&kernel, NULL};
