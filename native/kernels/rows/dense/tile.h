/* A tile is rows side by side, one in each lane, which leaves no reductions across lanes and no
 * tails. It has a line for each position in the rows. columns.c and short_rows.c supply the lines.
 *
 * Where the rows are too few to fill a line, they wrap: a line then holds several positions, one
 * after another. Each row has several lanes, whose maxima and sums are merged. */
#ifndef ES_KERNELS_TILE_H
#define ES_KERNELS_TILE_H

#include "dense.h"

#define CHUNK_LINES 64 /* the most that a pass finishes before it moves down */

/* No result depends on a tiling's width, height or chunks. */
typedef struct tiling {
  size_t width;  /* the most lanes in a tile, and the pitch of its buffer */
  size_t wrap;   /* the positions in a line: a power of two */
  size_t lines;  /* in a tile */
  size_t height; /* the lines that the buffer holds: all, one chunk, or none in a direct tiling */
  size_t chunk_lines;
  exp_gain exp;
} tiling;

/* The state of columns.c. Without a mask, the first `direct_lanes` of `inner` lie in direct tiles.
 */
typedef struct tilings {
  tiling buffered, direct;
  size_t direct_lanes;
} tilings;

/* Direct tiles have whole vectors of reals in both tensors, and the passes work on them there. */
INLINE bool is_direct(const tiling *shape) { return !shape->height; }

typedef struct tile tile;
struct tile {
  const es_job *job;
  const tiling *shape;
  size_t row, rows; /* consecutive in the order outer, then inner */
  /* Each moves `count` lines, starting with line `position`. A load leaves whole vectors of lanes
   * defined, and -inf past the rows' end. */
  void (*load)(const tile *t, size_t position, size_t count, real *lines);
  void (*store)(const tile *t, size_t position, size_t count, real *lines, bool remask);
  size_t first, next_first; /* where this tile starts in the tensor, and the one to prefetch */
  size_t stride;            /* the tensor's elements from one line to the next */
  real *spare;              /* for the supplier's own use */
};

#endif
