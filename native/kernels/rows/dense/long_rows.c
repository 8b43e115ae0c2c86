/* Long contiguous or interleaved rows, in chunks that each have their own maximum and sum. A
 * chunk's two reads then share the first-level cache, and threads can share a row. The chunks
 * depend on the length and `inner` alone, so the bits do not depend on the threads. */
#include "row_passes.h"

/* Of an array that has an entry for each of the rows that are interleaved. */
#define PADDED_INNER ((WIDEST_INNER + LANES - 1) / LANES * LANES)

/* Chunks are as near to equal as whole units of this many positions allow. Only the last then has a
 * tail, in any pass. */
#define UNIT 128
_Static_assert(LONGEST_CHUNK / UNIT / WIDEST_INNER >= 3,
               "or the last chunk could be under a vector");

/* A row, or `inner` interleaved ones. */
typedef struct long_row {
  es_job job; /* first, so that es_parallel hands the whole row on */
  size_t first;
  size_t inner, chunks;
  size_t units, longer; /* that each chunk has, and how many of the first have one more */
  bool shared;          /* among the threads */
  real *scratch;
  /* Each of the rows has `pitch` entries of these, one for each chunk. */
  real *maxima, *sums;
  real *weights; /* the term of the chunk's maximum in the whole row; at first, its shift */
  size_t pitch;
  real *terms; /* NULL unless the operation keeps them and there is room */
  real shift;
  size_t scanned; /* the chunk that the finisher is scanning */
  const statistics *whole;
} long_row;

static size_t units(const es_plan *plan) { return es_divide_up(plan->descriptor.length, UNIT); }

static size_t chunks(const es_plan *plan) {
  return es_divide_up(units(plan), LONGEST_CHUNK / UNIT / plan->descriptor.inner);
}

static size_t padded_chunks(const es_plan *plan) { return es_round_up(chunks(plan), 16); }

/* A row of doubles, or several rows, beside a narrower output would pass the memory bound of one
 * float32 row, so those terms are computed twice. */
static size_t own_terms(const es_plan *plan) {
  const bool fit = ES_REAL_BITS == 32 && plan->descriptor.inner == 1;
  return keeps_terms(plan) && !keeps_terms_in_output(plan) && fit
             ? es_round_up(plan->descriptor.length, 16)
             : 0;
}

/* A thread's scratch: a chunk's two buffers, the three arrays, the terms, then the finisher's. */
static size_t scratch_reals(const es_plan *plan) {
  return 2 * LONGEST_CHUNK + 3 * plan->descriptor.inner * padded_chunks(plan) + own_terms(plan);
}

static bool accepts(const es_plan *plan, es_needs *needs) {
  if (!suits_passes(plan) || chunks(plan) < 2) return false;
  needs->state = sizeof(passes);
  needs->thread =
      scratch_reals(plan) * sizeof(real) + finisher_scratch_size(plan, plan->descriptor.inner);
  return true;
}

static size_t chunk_start(const long_row *row, size_t i) {
  return es_min(UNIT * (i * row->units + es_min(i, row->longer)), row->job.plan->descriptor.length);
}

static size_t chunk_length(const long_row *row, size_t i) {
  return chunk_start(row, i + 1) - chunk_start(row, i);
}

/* A 16-bit output has room for half the terms, which spares the caches. So the first of two equal
 * chunks keeps its terms where their results will go, unless the input is there. */
static real *terms_of(const long_row *row, size_t i) {
  const es_job *job = &row->job;
  const size_t start = chunk_start(row, i) * row->inner;
  if (i % 2 || es_type_size(job->plan->output.type) != 2 || job->input == job->output ||
      chunk_length(row, i) != chunk_length(row, i + 1))
    return row->terms + start;
  return (real *)((char *)job->output + (row->first + start) * 2);
}

/* A chunk goes through the passes as a batch, whose maxima and sums are the caller's to set. */
static batch chunk_at(const long_row *row, size_t i, real *scratch) {
  const size_t start = chunk_start(row, i) * row->inner;
  return (batch){.first = row->first + start,
                 .rows = row->inner,
                 .length = chunk_length(row, i),
                 .terms = row->terms ? terms_of(row, i) : scratch,
                 .others = scratch + LONGEST_CHUNK,
                 .buffer = scratch};
}

static void measure_chunks(const es_job *job, size_t first, size_t end, void *scratch) {
  const long_row *row = (const long_row *)job;
  real maxima[WIDEST_INNER], sums[WIDEST_INNER];
  unsigned wary_batches = 0;
  for (size_t i = first; i < end; i++) {
    batch b = chunk_at(row, i, scratch);
    b.maxima = maxima, b.sums = sums, b.wary_batches = wary_batches;
    measure_batch(job, &b);
    wary_batches = b.wary_batches;
    for (size_t r = 0; r < row->inner; r++) {
      row->maxima[r * row->pitch + i] = maxima[r];
      row->sums[r * row->pitch + i] = sums[r];
    }
    row->weights[i] = b.shift;
  }
}

/* A term is relative to its chunk's maximum, but a logit is normalised by the row's. */
static void write_chunk(const long_row *row, size_t i, real *scratch) {
  const bool keep = keeps_terms(row->job.plan);
  real maxima[PADDED_INNER] = {0}, sums[WIDEST_INNER], normalisers[PADDED_INNER] = {0};
  batch b = chunk_at(row, i, scratch);
  b.maxima = maxima, b.sums = sums;
  for (size_t r = 0; r < row->inner; r++) {
    maxima[r] = keep ? row->maxima[r * row->pitch + i] : row->whole->maxima[r];
    normalisers[r] = row->whole->normalisers[r] * (keep ? row->weights[r * row->pitch + i] : 1);
  }
  b.shift = row->shift, b.shift_is_given = true;
  if (keep && !row->terms) measure_batch(&row->job, &b);
  write_batch(&row->job, &b, normalisers);
}

/* The last pairs are the ones still in the cache. Within a pair, terms_of sets the order. */
static void write_pairs(const es_job *job, size_t first, size_t end, void *scratch) {
  const long_row *row = (const long_row *)job;
  while (end-- > first)
    for (size_t i = 2 * end; i < es_min(2 * end + 2, row->chunks); i++)
      write_chunk(row, i, scratch);
}

static void run_tasks(const long_row *row, es_range_fn *function, size_t chunks_in_task) {
  const size_t tasks = es_divide_up(row->chunks, chunks_in_task);
  if (row->shared)
    es_parallel(&row->job, function, tasks, chunks_in_task * UNIT * row->units * row->inner);
  else
    function(&row->job, 0, tasks, row->scratch);
}

/* Gives the row the largest of its chunks' shifts, and makes their maxima relative to that. */
static void join_shifts(long_row *row) {
  const real *shifts = row->weights;
  row->shift = NO_MAXIMUM;
  for (size_t i = 0; i < row->chunks; i++)
    row->shift = shifts[i] > row->shift ? shifts[i] : row->shift;
  for (size_t i = 0; i < row->chunks; i++) row->maxima[i] += shifts[i] - row->shift;
}

/* Finds the r-th row's maximum and its chunks' weights, and returns its sum. */
static real join_chunks(const long_row *row, size_t r, real *maximum) {
  const es_plan *plan = row->job.plan;
  const size_t count = row->chunks, start = r * row->pitch;
  real *maxima = row->maxima + start, *sums = row->sums + start;
  size_t holder = 0; /* the chunk with the row's maximum */
  for (size_t i = 1; i < count; i++)
    if (maxima[i] > maxima[holder] || (maxima[i] == maxima[holder] && sums[i] > sums[holder]))
      holder = i;
  *maximum = maxima[holder];
  /* Each rest lacks the term of its chunk's maximum, but the row's must lack only one. */
  for (size_t i = 0; i < es_round_up(count, LANES); i++) {
    sums[i] = i >= count ? 0 : sums[i] + (!keeps_terms(plan) && i != holder);
    if (i >= count) maxima[i] = NO_MAXIMUM;
  }
  vsum sum = {0};
  EACH_VECTOR (i, count) {
    const vreal weight =
        v_exp(v_load(maxima + i) - v_set(*maximum), ((const passes *)plan->state)->exp);
    sum = v_sum_add(sum, weight * v_load(sums + i));
    v_store(row->weights + start + i, weight);
  }
  return v_reduce_sum(sum.total);
}

static row_logits read_chunk(const statistics *s) {
  const long_row *row = s->family;
  batch b = chunk_at(row, row->scanned, row->scratch);
  return (row_logits){batch_logits(s->job, &b), 0, 1};
}

static void write_rows(const statistics *s) { run_tasks(s->family, write_pairs, 2); }

static void run_planned_row(const es_job *job, size_t outer, real *scratch, bool shared) {
  const es_plan *plan = job->plan;
  const finisher *f = finisher_of(plan);
  const size_t length = plan->descriptor.length, inner = plan->descriptor.inner,
               entries = inner * padded_chunks(plan);
  real *const arrays = scratch + 2 * LONGEST_CHUNK;
  real maxima[PADDED_INNER] = {0}, sums[PADDED_INNER] = {0}, normalisers[PADDED_INNER];
  long_row row = {.job = *job,
                  .first = outer * length * inner,
                  .inner = inner,
                  .chunks = chunks(plan),
                  .units = units(plan) / chunks(plan),
                  .longer = units(plan) % chunks(plan),
                  .shared = shared,
                  .scratch = scratch,
                  .maxima = arrays,
                  .sums = arrays + entries,
                  .weights = arrays + 2 * entries,
                  .pitch = padded_chunks(plan),
                  .terms = own_terms(plan) ? arrays + 3 * entries : NULL};
  const statistics s = {.job = job,
                        .row = outer * inner,
                        .rows = inner,
                        .maxima = maxima,
                        .sums = sums,
                        .normalisers = normalisers,
                        .scratch = scratch + scratch_reals(plan),
                        .read_chunk = read_chunk,
                        .write_rows = write_rows,
                        .family = &row};
  row.whole = &s;
  if (keeps_terms_in_output(plan)) row.terms = (real *)job->output + row.first;

  run_tasks(&row, measure_chunks, 1);
  if (needs_shifts(plan)) join_shifts(&row);
  for (size_t r = 0; r < inner; r++) sums[r] = join_chunks(&row, r, maxima + r);
  for (size_t i = 0; f->scan && i < row.chunks; row.scanned = ++i)
    f->scan(&s, chunk_start(&row, i), chunk_length(&row, i), row.maxima[i]);
  f->finish(&s);
}

#if ES_REAL_BITS == 32
typedef struct row_plan {
  es_plan plan;
  passes state;
} row_plan;

/* A long row that has a single channel is quicker by a per-tensor plan of its own. This makes that
 * in `own`, if it applies. */
static bool plan_row(const es_plan *plan, size_t row, row_plan *own) {
  const es_tensor_info *in = &plan->input;
  const size_t length = plan->descriptor.length;
  if (in->channels > 1 && in->channel_stride % length) return false;
  const size_t channel = row * length / in->channel_stride % in->channels;
  own->plan = *plan;
  own->plan.state = &own->state;
  own->plan.input = (es_tensor_info){
      .type = in->type, .scale = in->scales[channel], .zero_point = in->zero_points[channel]};
  return !es_needs_double(&own->plan) && prepare_passes(&own->plan) == ES_OK;
}
#endif

static void run_row(const es_job *job, size_t outer, real *scratch, bool shared) {
  es_job of_row = *job;
#if ES_REAL_BITS == 32
  row_plan own;
  if (needs_shifts(job->plan) && plan_row(job->plan, outer, &own)) of_row.plan = &own.plan;
#endif
  run_planned_row(&of_row, outer, scratch, shared);
}

static void run_rows(const es_job *job, size_t first, size_t end, void *scratch) {
  for (size_t outer = first; outer < end; outer++) run_row(job, outer, scratch, false);
}

/* The threads take equal numbers of whole rows, and then share each row that is left over. */
static void run(const es_job *job) {
  const es_descriptor *d = &job->plan->descriptor;
  const size_t elements = d->length * d->inner;
  const bool worth_sharing = elements >= 2 * ES_ELEMENTS_PER_THREAD;
  const size_t whole = job->outer - (worth_sharing ? job->outer % (size_t)d->threads : 0);
  if (whole) es_parallel(job, run_rows, whole, elements);
  for (size_t outer = whole; outer < job->outer; outer++)
    run_row(job, outer, es_scratch(job, 0), true);
}

const es_kernel long_rows_kernel = {"long_rows", true, accepts, prepare_passes, run};
