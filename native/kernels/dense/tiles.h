/* Rows side by side, one in each lane, which leaves no reductions across lanes and no tails.
 * A tile has a line for each position in the row. columns.c and short_rows.c supply the lines. */
#ifndef ES_KERNELS_TILES_H
#define ES_KERNELS_TILES_H

#include "dense.h"

typedef struct tile tile;

/* The plan's state. */
typedef struct tiling {
  size_t width;  /* the most rows in a tile, and the reals from one line to the next */
  size_t height; /* the lines that the buffer holds: all, or else one strip */
  exp_gain exp;
} tiling;

struct tile {
  const es_job *job;
  size_t row, rows; /* consecutive in the order outer, then inner */
  /* Move `count` lines from `position` on. A load leaves whole vectors of lanes defined. */
  void (*load)(const tile *t, size_t position, size_t count, real *lines);
  void (*store)(const tile *t, size_t position, size_t count, real *lines, bool remask);
  /* Where the tile starts in the tensor, where the next one does, and the elements
   * from one run of `rows` to the next. */
  size_t first, next_first, stride;
  real *spare; /* for the supplier's own use */
};

/* The shape for tiles of at most `widest` rows. */
#define choose_tiling ES_NAME(choose_tiling)
tiling choose_tiling(const es_plan *plan, size_t widest);

#define tile_scratch_bytes ES_NAME(tile_scratch_bytes)
size_t tile_scratch_bytes(const es_plan *plan, tiling shape);

#define run_tile ES_NAME(run_tile)
void run_tile(tile *t, void *scratch);

#endif
