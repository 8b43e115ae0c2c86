/* Rows too short to fill vectors, and short ones whose `inner` is too narrow to fill a tile. A
 * contiguous block of them is transposed into a tile, and back. */
#include "row_passes.h"
#include "tiles.h"
#include "transposes.h"

#define MAX_LENGTH CHUNK_LINES                       /* so that a tile loads and stores whole */
#define MAX_LAST_AXIS (ES_REAL_BITS == 32 ? 40 : 11) /* rows.c is quicker on longer ones */
#define MAX_INTERLEAVED(inner) es_min(8 * inner + 15, MAX_LENGTH) /* likewise */

/* Of `length * inner`, where `inner` is a vector or more. Beyond it, columns.c is quicker. */
#define MAX_BLOCK(inner) (inner <= 48 ? 1280 : 320)

static tiling shape_of(const es_plan *plan) { return choose_tiling(plan, SIZE_MAX / 2, 1); }

static bool accepts(const es_plan *plan, es_needs *needs) {
  const size_t length = plan->descriptor.length, inner = plan->descriptor.inner;
  const size_t longest = inner == 1           ? MAX_LAST_AXIS
                         : suits_passes(plan) ? MAX_INTERLEAVED(inner)
                                              : MAX_LENGTH;
  if (LANES == 1 || length > longest) return false;
  const tiling shape = shape_of(plan);
  if (inner >= LANES && (inner > shape.width / 2 || inner * length > MAX_BLOCK(inner)))
    return false;
  needs->state = sizeof shape;
  needs->thread = tile_scratch_size(plan, shape) + shape.width * length * sizeof(real);
  return true;
}

static es_status prepare(es_plan *plan) {
  *(tiling *)plan->state = shape_of(plan);
  return ES_OK;
}

/* Moves a vector of neighbours for each position. */
INLINE void move_neighbours(bool to_lines, real *flat, real *lines, size_t n, size_t inner,
                            size_t pitch) {
  for (size_t j = 0; j < n; j++) {
    real *line = lines + j * pitch, *neighbours = flat + j * inner;
    v_store(to_lines ? line : neighbours, v_load(to_lines ? neighbours : line));
  }
}

/* Moves element j of each of `rows` rows from `flat` to line j or, without `to_lines`, back. */
INLINE void transpose(bool to_lines, real *flat, real *lines, size_t rows, size_t n, size_t inner,
                      size_t pitch) {
  for (size_t j = 0; to_lines && rows % LANES && j < n; j++)
    v_store(lines + j * pitch + rows / LANES * LANES, v_set(0));
  size_t row = 0;
#ifdef SIMD_TRANSPOSES
  for (; inner == 1 && row + LANES <= rows; row += LANES)
    transpose_vector(to_lines, flat + row * n, lines + row, n, pitch);
#endif
  /* The last vector of each position overlaps the one before it. */
  for (; inner > LANES && row < rows; row += inner)
    EACH_VECTOR (i, inner) {
      const size_t at = es_min(i, inner - LANES);
      move_neighbours(to_lines, flat + row * n + at, lines + row + at, n, inner, pitch);
    }
  /* Where one is more than enough, later moves overwrite the lanes that it spoils. */
  for (; inner > 1 && row + LANES <= rows; row += inner)
    move_neighbours(to_lines, flat + row * n, lines + row, n, inner, pitch);
  for (; row < rows; row += inner)
    for (size_t i = 0; i < inner; i++)
      for (size_t j = 0; j < n; j++) {
        const size_t at = row * n + j * inner + i;
        if (to_lines)
          lines[j * pitch + row + i] = load_as(REAL_TYPE, flat, at);
        else
          store_as(REAL_TYPE, flat, at, lines[j * pitch + row + i]);
      }
}

static void load(const tile *t, size_t position, size_t n, real *lines) {
  (void)position;
  const es_job *job = t->job;
  real *flat = is_staged(job) ? (real *)job->input + t->first : t->spare;
  if (!is_staged(job)) stage_block(job, flat_block(t->first, t->rows * n), flat);
  transpose(true, flat, lines, t->rows, n, job->plan->descriptor.inner, t->shape->width);
}

static void store(const tile *t, size_t position, size_t n, real *lines, bool remask) {
  (void)position;
  const es_job *job = t->job;
  const bool direct = job->plan->output.type == REAL_TYPE && !remask;
  real *flat = direct ? (real *)job->output + t->first : t->spare;
  transpose(false, flat, lines, t->rows, n, job->plan->descriptor.inner, t->shape->width);
  if (!direct) unstage_block(job, flat_block(t->first, t->rows * n), flat, remask);
}

/* A tile takes all `inner` rows of an outer index, or none. */
static size_t tile_rows(const es_plan *plan) {
  const size_t width = ((const tiling *)plan->state)->width;
  return width - width % plan->descriptor.inner;
}

static void run_tiles(const es_job *job, size_t first, size_t end, void *scratch) {
  const es_plan *plan = job->plan;
  const size_t n = plan->descriptor.length, rows = tile_rows(plan),
               all = job->outer * plan->descriptor.inner;
  real *spare = (real *)((char *)scratch + tile_scratch_size(plan, *(const tiling *)plan->state));
  for (size_t row = first * rows; row < es_min(end * rows, all); row += rows) {
    const size_t count = es_min(rows, all - row);
    run_tile(&(tile){job, plan->state, row, count, load, store, row * n, (row + count) * n, count,
                     spare},
             scratch);
  }
}

static void run(const es_job *job) {
  const es_descriptor *d = &job->plan->descriptor;
  const size_t rows = tile_rows(job->plan);
  es_parallel(job, run_tiles, es_divide_up(job->outer * d->inner, rows), rows * d->length);
}

const es_kernel short_rows_kernel = {"short_rows", true, accepts, prepare, run};
