/* Planning and running tiles, for the families that supply their lines. */
#ifndef ES_KERNELS_TILES_H
#define ES_KERNELS_TILES_H

#include "statistics.h"
#include "tile.h"

/* The tiling for tiles of at most `widest` lanes. */
#define choose_tiling ES_NAME(choose_tiling)
tiling choose_tiling(const es_plan *plan, size_t widest, size_t wrap);

#define tile_scratch_size ES_NAME(tile_scratch_size)
size_t tile_scratch_size(const es_plan *plan, tiling shape);

#define run_tile ES_NAME(run_tile)
void run_tile(const tile *t, void *scratch);

#endif
