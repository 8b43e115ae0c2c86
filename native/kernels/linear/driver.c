/* Cuts a linear layer into tasks, for any instruction set's products. */
#include "linear.h"
#include "rotation.h"
#include "runtime/caches.h"

/* The plan's state. */
typedef struct constants {
  const products *products;
  size_t chunk_rows, batch_rows;
  float *signs; /* they follow, from the next cache line */
} constants;

/* The rounded rows are read again for each strip, so a batch takes half the second-level cache. The
 * weights are read again for each batch, which costs little from two chunks on. */
#define FEWEST_CHUNKS 2
#define MOST_CHUNKS 18

static constants constants_of(const es_plan *plan, const products *chosen) {
  const size_t chunk_rows = CHUNK_ROWS / chosen->tile_rows * chosen->tile_rows;
  const size_t fitting =
      es_second_level_bytes() / 2 / (chunk_rows * es_linear_of(plan)->layout.depth);
  return (constants){chosen, chunk_rows,
                     chunk_rows * es_min(es_max(fitting, FEWEST_CHUNKS), MOST_CHUNKS), NULL};
}

bool accepts_with(const es_plan *plan, es_needs *needs, const products *chosen) {
  const size_t depth = es_linear_of(plan)->layout.depth;
  *needs = (es_needs){.state = ES_ALIGNMENT + depth * sizeof(float),
                      .shared = constants_of(plan, chosen).batch_rows * (depth + sizeof(row_scale)),
                      .thread = es_max(rounding_room(depth), CHUNK_ROWS * sizeof(strip_sums))};
  return true;
}

es_status prepare_with(es_plan *plan, const products *chosen) {
  const size_t depth = es_linear_of(plan)->layout.depth;
  constants *c = plan->state;
  *c = constants_of(plan, chosen);
  c->signs = (float *)((char *)c + ES_ALIGNMENT);
  for (size_t first = 0, size; first < depth; first += size)
    fill_signs(first, size = es_block_size(depth - first), c->signs + first);
  return ES_OK;
}

/* Rows that are rounded together. It is the job's `arguments` while they are done. */
typedef struct batch {
  size_t first, rows, chunks;
  int8_t *tiles;
  row_scale *scales;
} batch;

/* A task is a tile, so that no two threads write to one cache line. */
static void round_tiles(const es_job *job, size_t first, size_t end, void *scratch) {
  const constants *c = job->plan->state;
  const es_packed_layout *l = &es_linear_of(job->plan)->layout;
  const batch *b = job->arguments;
  const size_t tile_rows = c->products->tile_rows, pitch = l->inputs * sizeof(float);
  for (size_t top = first * tile_rows; top < end * tile_rows; top += tile_rows)
    for (size_t row = top; row < es_min(top + tile_rows, b->rows); row++) {
      const char *floats = (const char *)job->input + (b->first + row) * pitch;
      const int8_t *bytes = round_row(l, c->signs, floats, scratch, b->scales + row);
      c->products->place_row(bytes, l->depth, row - top, b->tiles + top * l->depth);
    }
}

static size_t strips_of(const es_job *job) {
  return es_divide_up(es_linear_of(job->plan)->layout.outputs, ES_STRIP_OUTPUTS);
}

/* A strip's chunks are neighbouring tasks, so each thread reads only its own share of the weights.
 * The strips of the next jobs follow. */
static void multiply_chunks(const es_job *job, size_t first, size_t end, void *scratch) {
  const constants *c = job->plan->state;
  const batch *b = job->arguments;
  for (size_t task = first, passed = 0; task < end; task++) {
    for (; task / b->chunks >= passed + strips_of(job); job = job->next) passed += strips_of(job);
    const es_linear_parameters *p = es_linear_of(job->plan);
    const es_packed_layout *l = &p->layout;
    const size_t output = (task / b->chunks - passed) * ES_STRIP_OUTPUTS,
                 row = task % b->chunks * c->chunk_rows;
    const factors f = {
        .rows = es_min(c->chunk_rows, b->rows - row),
        .panels = es_divide_up(es_min(ES_STRIP_OUTPUTS, l->outputs - output), ES_PANEL_OUTPUTS),
        .depth = l->depth,
        .tiles = b->tiles + row * l->depth,
        .weights = (const int8_t *)p->packed + l->panels + output * l->depth,
        .weight_sums = p->packed + l->sums + output * sizeof(int32_t)};
    c->products->multiply(&f, scratch);
    finish_rows(job, b->first + row, f.rows, output, b->scales + row, scratch);
  }
}

/* So many products take about as long as an element of a softmax. With few rows the time goes into
 * reading the weights, which takes as long as these further rows would. */
#define PRODUCTS_PER_ELEMENT 32
#define ROWS_FOR_READING 3

void run_linear(const es_job *job) {
  const constants *c = job->plan->state;
  const es_packed_layout *l = &es_linear_of(job->plan)->layout;
  const size_t tile_rows = c->products->tile_rows;
  size_t strips = 0;
  for (const es_job *each = job; each; each = each->next) strips += strips_of(each);
  void (*parallel)(const es_job *, es_range_fn *, size_t, size_t) =
      job->lent ? es_parallel_on_lent : es_parallel;
  /* Batches of equal size, since a short last one would read all the weights for a few rows. */
  const size_t batches = es_divide_up(job->outer, c->batch_rows),
               batch_rows = es_round_up(es_divide_up(job->outer, batches), tile_rows);
  batch b = {.tiles = (int8_t *)job->workspace,
             .scales = (row_scale *)(job->workspace + c->batch_rows * l->depth)};
  es_job own = *job;
  own.arguments = &b;
  for (; b.first < job->outer; b.first += b.rows) {
    b.rows = es_min(batch_rows, job->outer - b.first);
    b.chunks = es_divide_up(b.rows, c->chunk_rows);
    parallel(&own, round_tiles, es_divide_up(b.rows, tile_rows), tile_rows * l->depth);
    const size_t rows = es_min(b.rows, c->chunk_rows) + ROWS_FOR_READING;
    parallel(&own, multiply_chunks, strips * b.chunks,
             rows * ES_STRIP_OUTPUTS * l->depth / PRODUCTS_PER_ELEMENT);
  }
}
