/* A non-last axis. Neighbours along `inner` are already side by side, so a tile's lines are runs
 * of the tensor. Plain reals mostly stay where they lie; all else is copied to a buffer. */
#include "runtime/caches.h"
#include "tiles.h"

/* Where `inner` is narrow, a line of a tile wraps to hold several positions, so that no lanes idle.
 */
#define WRAPPED_LANES 96 /* at most */
#define WRAPPED_LINES 16 /* at least, or merging costs more than it saves */

static bool is_plain(const es_plan *plan) {
  return plan->input.type == REAL_TYPE && plan->output.type == REAL_TYPE && only_decodes(plan) &&
         es_writes_rows(plan);
}

/* Rows do not wrap for a finisher that scans them, since it needs each in order. Nor do they where
 * a direct tile would have enough whole vectors. */
static tiling shape_of(const es_plan *plan) {
  const es_descriptor *d = &plan->descriptor;
  const bool is_whole =
      is_plain(plan) && d->inner >= es_max(32, BUNDLE_LANES) && d->inner % LANES == 0;
  size_t wrap = 1;
  while (LANES > 1 && !finisher_of(plan)->scan && !is_whole &&
         2 * wrap * d->inner <= WRAPPED_LANES && 2 * wrap * WRAPPED_LINES <= d->length)
    wrap *= 2;
  return choose_tiling(plan, wrap * d->inner, wrap);
}

/* The widths of direct tiles. No result's bits depend on them. */
#define CACHED_LANES (512 / sizeof(real)) /* or twice this, in one that stays in the cache */
#define PAGE_LANES (4096 / sizeof(real))

static bool is_streamed(size_t width) { return width > 2 * CACHED_LANES; }

/* Lines that lie a multiple of 2 KiB apart, give or take half a cache line, fall on the same few
 * sets of the first-level cache. */
static bool lines_collide(const es_plan *plan) {
  const size_t near = 32, bytes = plan->descriptor.inner * sizeof(real);
  return (bytes + near) % 2048 < 2 * near;
}

/* Each pass reads a direct tile again. If half the second-level cache cannot keep it, it is as wide
 * as a page instead, and goes a few lines at a time: hardware prefetches such runs by itself. */
static tiling direct_shape_of(const es_plan *plan, size_t lanes) {
  const size_t lines = plan->descriptor.length;
  const size_t cached =
      lines_collide(plan) ? 0 : es_second_level_bytes() / 2 / sizeof(real) / lines;
  const size_t widest = cached < CACHED_LANES       ? PAGE_LANES
                        : cached < 4 * CACHED_LANES ? CACHED_LANES
                                                    : 2 * CACHED_LANES;
  const size_t tiles = es_round_up(es_divide_up(lanes, widest), (size_t)plan->descriptor.threads);
  const size_t width = es_round_up(es_divide_up(lanes, tiles), CACHED_LANES);
  const size_t chunk_lines = is_streamed(width) ? CHAIN_LENGTH * (PAGE_LANES / width) : CHUNK_LINES;
  return (tiling){width, 1, lines, 0, chunk_lines, make_exp_gain(input_gain(plan))};
}

static tilings tilings_of(const es_plan *plan) {
  const size_t inner = plan->descriptor.inner;
  const tiling buffered = shape_of(plan);
  /* Log-softmax reads its lines again as it writes. Once they overflow a set of the cache, copying
   * a few costs less than their collisions. */
  const bool is_copied = !keeps_terms(plan) && lines_collide(plan) && buffered.lines > 8 &&
                         buffered.lines <= 2 * CHUNK_LINES;
  /* Part of a vector needs the buffer. Whole ones go with it, since less than one is copied slowly,
   * until only bundles remain. Two tiles are worth that if the direct one has two thirds. */
  const size_t left = inner % LANES ? LANES + (inner - LANES) % BUNDLE_LANES : 0;
  if (LANES == 1 || !is_plain(plan) || is_copied || buffered.wrap > 1 ||
      inner < es_max(BUNDLE_LANES, 3 * left))
    return (tilings){buffered, buffered, 0};
  return (tilings){buffered, direct_shape_of(plan, inner - left), inner - left};
}

static bool accepts(const es_plan *plan, es_needs *needs) {
  const tilings both = tilings_of(plan);
  needs->state = sizeof both;
  needs->thread =
      es_max(tile_scratch_size(plan, both.buffered), tile_scratch_size(plan, both.direct));
  return true;
}

static es_status prepare(es_plan *plan) {
  *(tilings *)plan->state = tilings_of(plan);
  return ES_OK;
}

/* Some lines of a tile: the full ones, then the part of one in which wrapped rows end, if any. */
typedef struct lines_in_tensor {
  block full, partial;
} lines_in_tensor;

static lines_in_tensor locate(const tile *t, size_t position, size_t count) {
  const tiling *shape = t->shape;
  const size_t left = t->job->plan->descriptor.length - position * shape->wrap;
  const size_t first = t->first + position * t->stride;
  const size_t full = left < count * shape->wrap ? count - 1 : count;
  return (lines_in_tensor){{first, t->rows * shape->wrap, full, t->stride, shape->width},
                           flat_block(first + full * t->stride,
                                      full < count ? (left - full * shape->wrap) * t->rows : 0)};
}

static void load(const tile *t, size_t position, size_t count, real *lines) {
  const lines_in_tensor at = locate(t, position, count);
  const size_t lanes = at.full.count, pitch = at.full.pitch;
  for (size_t j = 0; lanes % LANES && j < count; j++)
    v_store(lines + j * pitch + lanes / LANES * LANES, v_set(0));
  stage_block(t->job, at.full, lines);
  if (!at.partial.count) return;
  real *last = lines + at.full.lines * pitch;
  stage_block(t->job, at.partial, last);
  for (size_t i = at.partial.count; i < lanes; i++) last[i] = -INFINITY;
}

static void store(const tile *t, size_t position, size_t count, real *lines, bool remask) {
  const lines_in_tensor at = locate(t, position, count);
  unstage_block(t->job, at.full, lines, remask);
  if (at.partial.count)
    unstage_block(t->job, at.partial, lines + at.full.lines * at.full.pitch, remask);
}

/* How a run divides `inner`. */
typedef struct division {
  size_t direct_lanes, direct_tiles, tiles;
} division;

static division divide(const es_job *job) {
  const tilings *both = job->plan->state;
  const size_t lanes = es_mask_of(job) ? 0 : both->direct_lanes;
  const size_t direct = es_divide_up(lanes, both->direct.width);
  return (division){lanes, direct,
                    direct +
                        es_divide_up(job->plan->descriptor.inner - lanes, both->buffered.width)};
}

static void run_tiles(const es_job *job, size_t first, size_t end, void *scratch) {
  const tilings *both = job->plan->state;
  const division across = divide(job);
  const size_t inner = job->plan->descriptor.inner,
               outer_stride = job->plan->descriptor.length * inner;
  for (size_t i = first; i < end; i++) {
    const size_t outer = i / across.tiles, number = i % across.tiles;
    const bool direct = number < across.direct_tiles;
    const tiling *shape = direct ? &both->direct : &both->buffered;
    const size_t column = direct
                              ? number * shape->width
                              : across.direct_lanes + (number - across.direct_tiles) * shape->width;
    const size_t rows = es_min(shape->width, (direct ? across.direct_lanes : inner) - column);
    const size_t start = outer * outer_stride + column;
    size_t next = rows + column < inner ? start + rows : (outer + 1) * outer_stride;
    if (direct && is_streamed(shape->width)) next = start; /* the cache could not hold both */
    run_tile(&(tile){job, shape, outer * inner + column, rows, load, store, start, next,
                     shape->wrap * inner, NULL},
             scratch);
  }
}

static void run(const es_job *job) {
  const es_descriptor *d = &job->plan->descriptor;
  const size_t across = divide(job).tiles;
  es_parallel(job, run_tiles, job->outer * across, d->inner / across * d->length);
}

const es_kernel columns_kernel = {"columns", true, accepts, prepare, run};
