/* A non-last axis. Neighbours along `inner` are already side by side, so a tile's lines are runs
 * of the tensor. Copying them together keeps power-of-two strides from fighting over the cache. */
#include "tiles.h"

static bool accepts(const es_plan *plan, es_needs *needs) {
  needs->state = sizeof(tiling);
  needs->thread = tile_scratch_bytes(plan, choose_tiling(plan, plan->descriptor.inner));
  return true;
}

static es_status prepare(es_plan *plan) {
  *(tiling *)plan->state = choose_tiling(plan, plan->descriptor.inner);
  return ES_OK;
}

static block lines_of(const tile *t, size_t position, size_t count) {
  return (block){t->first + position * t->stride, t->rows, count, t->stride,
                 ((const tiling *)t->job->plan->state)->width};
}

static void load(const tile *t, size_t position, size_t count, real *lines) {
  const block where = lines_of(t, position, count);
  for (size_t j = 0; t->rows % LANES && j < count; j++)
    v_store(lines + j * where.pitch + t->rows / LANES * LANES, v_set(0));
  stage_block(t->job, where, lines);
}

static void store(const tile *t, size_t position, size_t count, real *lines, bool remask) {
  unstage_block(t->job, lines_of(t, position, count), lines, remask);
}

static size_t tiles_across(const es_plan *plan) {
  return es_divide_up(plan->descriptor.inner, ((const tiling *)plan->state)->width);
}

static void run_tiles(const es_job *job, size_t first, size_t end, void *scratch) {
  const size_t inner = job->plan->descriptor.inner, across = tiles_across(job->plan);
  const size_t width = ((const tiling *)job->plan->state)->width,
               slab_size = job->plan->descriptor.length * inner;
  for (size_t i = first; i < end; i++) {
    const size_t slab = i / across, column = i % across * width,
                 rows = es_min(width, inner - column);
    const size_t start = slab * slab_size + column,
                 next = rows + column < inner ? start + rows : (slab + 1) * slab_size;
    run_tile(&(tile){job, slab * inner + column, rows, load, store, start, next, inner, NULL},
             scratch);
  }
}

static void run(const es_job *job) {
  const es_plan *plan = job->plan;
  const size_t width = es_min(((const tiling *)plan->state)->width, plan->descriptor.inner);
  es_parallel(job, run_tiles, job->outer * tiles_across(plan), width * plan->descriptor.length);
}

const es_kernel columns_kernel = {"columns", true, accepts, prepare, run};
