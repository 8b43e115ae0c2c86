/* What the files of the linear kernel share.
 *
 * A batch of rows is rounded to bytes and laid out in tiles. Then each task multiplies a chunk of
 * those rows by a strip of the weights, and finishes the sums into results. */
#ifndef ES_KERNELS_LINEAR_H
#define ES_KERNELS_LINEAR_H

#include "kernels/kernels.h"
#include "ops/linear.h"
#include "simd/simd.h"

/* A chunk is the whole tiles that fit in this. Its sums stay in the first-level cache. */
#define CHUNK_ROWS 30

typedef int32_t strip_sums[ES_STRIP_OUTPUTS];

/* Some rounded rows, and the panels that they are multiplied by. */
typedef struct factors {
  size_t rows, panels, depth;
  const int8_t *tiles, *weights;
  const char *weight_sums;
} factors;

/* What an instruction set brings. All give the same sums. */
typedef struct products {
  size_t tile_rows;
  /* Lays a row of signed bytes into its tile, which is `tile_rows` times as large. */
  void (*place_row)(const int8_t *bytes, size_t depth, size_t row, int8_t *tile);
  /* Fills a row of sums for each row. */
  void (*multiply)(const factors *f, strip_sums *sums);
} products;

/* What a rounded row's bytes stand for: their product with `step`, and then with `boost`. That is a
 * power of two, and is 1 unless the step would be too near the ends of float32. */
typedef struct row_scale {
  float step, boost;
} row_scale;

/* The bytes that `round_row` needs. */
static inline size_t rounding_room(size_t depth) {
  return es_round_up(depth, BUNDLE_LANES) * (sizeof(float) + 1);
}

/* Rotates a row of floats and rounds it. Returns its signed bytes, which lie in `room`. */
#define round_row ES_NAME(round_row)
const int8_t *round_row(const es_packed_layout *layout, const float *signs, const char *row,
                        void *room, row_scale *scale);

/* Writes the results of `rows` rows from `row` on, in the strip that starts at `output`. */
#define finish_rows ES_NAME(finish_linear_rows)
void finish_rows(const es_job *job, size_t row, size_t rows, size_t output, const row_scale *scales,
                 strip_sums *sums);

/* The three functions of an es_kernel. */
#define accepts_with ES_NAME(linear_accepts_with)
bool accepts_with(const es_plan *plan, es_needs *needs, const products *chosen);
#define prepare_with ES_NAME(prepare_linear_with)
es_status prepare_with(es_plan *plan, const products *chosen);
#define run_linear ES_NAME(run_linear)
void run_linear(const es_job *job);

#endif
