/* The passes over a tile, a chunk of lines at a time. */
#ifndef ES_KERNELS_TILE_PASSES_H
#define ES_KERNELS_TILE_PASSES_H

#include "tile.h"

/* An entry of each array for each lane of a tile. */
typedef struct lane_arrays {
  real *maxima, *sums;
  real *sum_errors; /* what rounding has taken from the sums so far */
  real *left_out;   /* the maximum so far, which a rest does not include */
  real *normalisers;
} lane_arrays;
#define LANE_ARRAYS (sizeof(lane_arrays) / sizeof(real *))

/* Whether the pass for the rests sees each whole row at once, and so finds the maxima as well. Such
 * a maximum is -inf, not NO_MAXIMUM, if the whole row is. */
INLINE bool rests_find_maxima(const tiling *shape) {
  return shape->lines <= shape->chunk_lines && shape->wrap == 1;
}

/* Up to CHUNK_LINES lines. */
typedef struct chunk {
  const real *lines;
  real *results; /* where the terms go, and then the results: the same lines, or the output */
  size_t position, count, pitch, lanes;
} chunk;

#define find_maxima ES_NAME(find_maxima)
void find_maxima(chunk c, lane_arrays a);

/* Adds to the totals and stores the terms or, without `keep`, adds to the rests. */
#define sum_chunk ES_NAME(sum_chunk)
void sum_chunk(chunk c, lane_arrays a, bool keep, const tile *owner);

/* Turns terms into softmax, or logits into log-softmax. */
#define normalise_chunk ES_NAME(normalise_chunk)
void normalise_chunk(chunk c, lane_arrays a, bool log, real gain);

/* For `rows` rows that wrap over `lanes` lanes. The first copies each row's first lane to its
 * others. The second gives each lane its row's maximum, and the third gives each first lane its
 * row's sum. */
#define spread_over_lanes ES_NAME(spread_over_lanes)
void spread_over_lanes(real *array, size_t rows, size_t lanes);
#define merge_maxima ES_NAME(merge_maxima)
void merge_maxima(lane_arrays a, size_t rows, size_t lanes);
#define merge_sums ES_NAME(merge_sums)
void merge_sums(bool keep, lane_arrays a, size_t rows, size_t lanes, exp_gain gain);

#endif
