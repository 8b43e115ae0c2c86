/* Contiguous or interleaved rows that fit in the first-level cache. They go in batches, so that one
 * row's reductions hide behind the next row's work, and one vector holds many rows' logarithms. */
#include "row_passes.h"

#define BATCH_BYTES 8192 /* so that a batch and its buffers stay in the first-level cache */

static size_t rows_that_fit(const es_plan *plan, size_t element_size) {
  const size_t inner = plan->descriptor.inner;
  return inner * es_min(MAX_BATCH / inner, es_divide_up(BATCH_BYTES / element_size,
                                                        inner * plan->descriptor.length + 1));
}

static size_t buffered_rows(const es_plan *plan) { return rows_that_fit(plan, sizeof(real)); }

static size_t batch_rows(const es_job *job) {
  const passes *p = job->plan->state;
  return p->stays_in_bytes && !es_mask_of(job) ? rows_that_fit(job->plan, 1)
                                               : buffered_rows(job->plan);
}

/* A thread's scratch holds two buffers of this many reals, then the finisher's. */
static size_t buffer_reals(const es_plan *plan) {
  return es_round_up(buffered_rows(plan) * es_round_up(plan->descriptor.length, LANES), 16);
}

static bool accepts(const es_plan *plan, es_needs *needs) {
  if (!suits_passes(plan)) return false;
  needs->state = sizeof(passes);
  needs->thread =
      2 * buffer_reals(plan) * sizeof(real) + finisher_scratch_size(plan, buffered_rows(plan));
  return true;
}

static row_logits read_chunk(const statistics *s) {
  batch *b = s->family;
  return (row_logits){batch_logits(s->job, b), b->length, 1};
}

static void write_rows(const statistics *s) { write_batch(s->job, s->family, s->normalisers); }

static void run_batches(const es_job *job, size_t first, size_t end, void *scratch) {
  const es_plan *plan = job->plan;
  const finisher *f = finisher_of(plan);
  const size_t length = plan->descriptor.length, rows = batch_rows(job);
  const size_t all = job->outer * plan->descriptor.inner;
  real *const buffer = scratch, *const others = buffer + buffer_reals(plan);
  real maxima[MAX_BATCH], sums[MAX_BATCH] = {0}, normalisers[MAX_BATCH];
  /* A term may take its logit's place. */
  batch b = {.length = length,
             .maxima = maxima,
             .sums = sums,
             .terms = buffer,
             .others = others,
             .buffer = buffer};
  statistics s = {.job = job,
                  .maxima = maxima,
                  .sums = sums,
                  .normalisers = normalisers,
                  .scratch = others + buffer_reals(plan),
                  .read_chunk = read_chunk,
                  .write_rows = write_rows,
                  .family = &b};
  for (s.row = first * rows; s.row < es_min(end * rows, all); s.row += rows) {
    b.first = s.row * length;
    b.rows = s.rows = es_min(rows, all - s.row);
    b.staged = false;
    if (keeps_terms_in_output(plan) && plan->descriptor.inner == 1)
      b.terms = (real *)job->output + b.first;
    measure_batch(job, &b);
    if (f->scan) f->scan(&s, 0, length, INFINITY);
    f->finish(&s);
  }
}

static void run(const es_job *job) {
  const size_t rows = batch_rows(job);
  es_parallel(job, run_batches, es_divide_up(job->outer * job->plan->descriptor.inner, rows),
              rows * job->plan->descriptor.length);
}

const es_kernel rows_kernel = {"rows", true, accepts, prepare_passes, run};
