/* Dense gradients. The rows of outer x length x inner are equal segments of a tensor that is
 * (outer * length) x inner. So the grouped algorithm serves, and short rows share their vectors. */
#include "kernels/rows/grouped/finish.h"

/* How many rows fit a chunk; 0 if one must stream. */
static size_t rows_in_chunk(const es_descriptor *d) { return chunk_members(d->inner) / d->length; }

static bool accepts(const es_plan *plan, es_needs *needs) {
  needs->state = (rows_in_chunk(&plan->descriptor) + 1) * sizeof(uint32_t);
  needs->thread = task_scratch_size(plan, 0);
  return true;
}

static es_status prepare(es_plan *plan) {
  uint32_t *starts = plan->state;
  for (size_t i = 0; i <= rows_in_chunk(&plan->descriptor); i++)
    starts[i] = (uint32_t)(i * plan->descriptor.length);
  return ES_OK;
}

static void run_tasks(const es_job *job, size_t first, size_t end, void *scratch) {
  const es_descriptor *d = &job->plan->descriptor;
  const size_t across = es_divide_up(d->inner, MAX_WIDTH), step = es_max(rows_in_chunk(d), 1);
  for (size_t i = first; i < end; i++) {
    const size_t column = i % across * MAX_WIDTH, outer = i / across * step;
    const size_t rows = es_min(step, job->outer - outer);
    run_task(&(task){.job = job,
                     .first = outer * d->length * d->inner + column,
                     .grouping = {.members = rows * d->length,
                                  .width = es_min(MAX_WIDTH, d->inner - column),
                                  .groups = rows,
                                  .starts = rows_in_chunk(d) ? job->plan->state : NULL}},
             scratch);
  }
}

static void run(const es_job *job) {
  const es_descriptor *d = &job->plan->descriptor;
  const size_t step = es_max(rows_in_chunk(d), 1);
  es_parallel(job, run_tasks, es_divide_up(job->outer, step) * es_divide_up(d->inner, MAX_WIDTH),
              2 * step * d->length * es_min(d->inner, MAX_WIDTH));
}

static const es_kernel segments = {
    .family = "segments", .accepts = accepts, .prepare = prepare, .run = run};

const es_kernel *const ES_KERNELS(gradient)[] = {&segments, NULL};
