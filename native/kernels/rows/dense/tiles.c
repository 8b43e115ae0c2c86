#include "tiles.h"

#include "tile_passes.h"

#define TILE_BYTES 16384      /* half the first-level cache */
#define RESIDENT_BYTES 786432 /* a taller tile is decoded again for each pass */

tiling choose_tiling(const es_plan *plan, size_t widest, size_t wrap) {
  const size_t lines = es_divide_up(plan->descriptor.length, wrap);
  const size_t narrowest = LANES == 1 ? 1 : 256 / sizeof(real); /* shorter runs starve memory */
  const size_t most = es_min(MAX_ROWS, es_round_up(widest, LANES));
  const size_t cached = TILE_BYTES / sizeof(real) / lines / narrowest * narrowest;
  const size_t width = wrap > 1 ? most : es_min(es_max(cached, narrowest), most);
  const exp_gain exp = make_exp_gain(input_gain(plan));
  if (lines <= RESIDENT_BYTES / sizeof(real) / width)
    return (tiling){width, wrap, lines, lines, CHUNK_LINES, exp};
  return (tiling){most, wrap, lines, CHUNK_LINES, CHUNK_LINES, exp};
}

/* A thread's scratch holds the lane arrays and the lines, then the finisher's. */
static size_t scratch_reals(const tiling *shape) {
  return es_round_up((LANE_ARRAYS + shape->height) * shape->width, 16);
}

size_t tile_scratch_size(const es_plan *plan, tiling shape) {
  return scratch_reals(&shape) * sizeof(real) + finisher_scratch_size(plan, shape.width);
}

typedef struct tile_in_progress {
  const tile *tile;
  lane_arrays arrays;
  real *buffer;
  const real *scanned; /* the lines that the finisher is scanning */
} tile_in_progress;

static bool is_resident(const tiling *shape) {
  return is_direct(shape) || shape->height == shape->lines;
}

/* The chunk at `position`, loaded unless the buffer still holds it from the pass before. */
INLINE chunk chunk_at(const tile *t, real *buffer, size_t position, bool first_pass) {
  const tiling *shape = t->shape;
  const size_t count = es_min(shape->chunk_lines, shape->lines - position);
  if (is_direct(shape)) {
    const size_t first = t->first + position * t->stride;
    const real *logits = (const real *)t->job->input + first;
    return (chunk){logits, (real *)t->job->output + first, position, count, t->stride, t->rows};
  }
  real *lines = buffer + (is_resident(shape) ? position * shape->width : 0);
  if (first_pass || !is_resident(shape)) t->load(t, position, count, lines);
  return (chunk){lines, lines,        position,
                 count, shape->width, es_round_up(t->rows * shape->wrap, LANES)};
}

static row_logits read_chunk(const statistics *s) {
  const tile_in_progress *p = s->family;
  return (row_logits){p->scanned, 1, p->tile->shape->width};
}

static void write_rows(const statistics *s) {
  const tile_in_progress *p = s->family;
  const tile *t = p->tile;
  const tiling *shape = t->shape;
  const bool keep = keeps_terms(s->job->plan),
             remask = needs_remask(s->job, s->normalisers, s->rows);
  const real gain = (real)input_gain(s->job->plan);
  if (shape->wrap > 1) spread_over_lanes(s->normalisers, t->rows, t->rows * shape->wrap);
  for (size_t at = 0; at < shape->lines; at += shape->chunk_lines) {
    const chunk c = chunk_at(t, p->buffer, at, false);
    if (keep && !is_resident(shape)) sum_chunk(c, p->arrays, keep, t); /* for its terms alone */
    normalise_chunk(c, p->arrays, !keep, gain);
    if (!is_direct(shape)) t->store(t, at, c.count, c.results, remask);
  }
}

void run_tile(const tile *t, void *scratch) {
  const es_job *job = t->job;
  const finisher *f = finisher_of(job->plan);
  const tiling shape = *t->shape;
  const size_t width = shape.width, lanes = t->rows * shape.wrap;
  const bool keep = keeps_terms(job->plan);
  real *const memory = scratch;
  tile_in_progress p = {.tile = t,
                        .arrays = {memory, memory + width, memory + 2 * width, memory + 3 * width,
                                   memory + 4 * width},
                        .buffer = memory + LANE_ARRAYS * width};
  const statistics s = {.job = job,
                        .row = t->row,
                        .rows = t->rows,
                        .maxima = p.arrays.maxima,
                        .sums = p.arrays.sums,
                        .normalisers = p.arrays.normalisers,
                        .scratch = memory + scratch_reals(&shape),
                        .side_by_side = true,
                        .read_chunk = read_chunk,
                        .write_rows = write_rows,
                        .family = &p};

  for (size_t at = 0; at < shape.lines; at += shape.chunk_lines) {
    const chunk c = chunk_at(t, p.buffer, at, true);
    if (keep || !rests_find_maxima(&shape)) find_maxima(c, p.arrays);
  }
  if (shape.wrap > 1) merge_maxima(p.arrays, t->rows, lanes);
  for (size_t at = 0; at < shape.lines; at += shape.chunk_lines) {
    const chunk c = chunk_at(t, p.buffer, at, false);
    sum_chunk(c, p.arrays, keep, t);
    p.scanned = c.lines;
    if (f->scan) f->scan(&s, at, c.count, INFINITY);
  }
  if (shape.wrap > 1) merge_sums(keep, p.arrays, t->rows, lanes, shape.exp);
  f->finish(&s);
}
