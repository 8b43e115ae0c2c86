/* Dense gradients. The rows of outer x length x inner are equal segments of (outer * length) x
 * inner, so the grouped algorithm serves, and short rows share their vectors. */
#include "kernels/grouped/part.h"

/* How many slabs fit a chunk; 0 if one must stream. */
static size_t slabs_in_chunk(const es_descriptor *d) { return chunk_members(d->inner) / d->length; }

static bool accepts(const es_plan *plan, es_needs *needs) {
  needs->state = (slabs_in_chunk(&plan->descriptor) + 1) * sizeof(uint32_t);
  needs->thread = part_scratch_size(plan, 0);
  return true;
}

static es_status prepare(es_plan *plan) {
  uint32_t *starts = plan->state;
  for (size_t i = 0; i <= slabs_in_chunk(&plan->descriptor); i++)
    starts[i] = (uint32_t)(i * plan->descriptor.length);
  return ES_OK;
}

static void run_parts(const es_job *job, size_t first, size_t end, void *scratch) {
  const es_descriptor *d = &job->plan->descriptor;
  const size_t tiles = es_divide_up(d->inner, TILE), step = es_max(slabs_in_chunk(d), 1);
  for (size_t task = first; task < end; task++) {
    const size_t column = task % tiles * TILE, slab = task / tiles * step;
    const size_t slabs = es_min(step, job->outer - slab);
    run_part(&(part){.job = job,
                     .first = slab * d->length * d->inner + column,
                     .grouping = {.members = slabs * d->length,
                                  .width = es_min(TILE, d->inner - column),
                                  .groups = slabs,
                                  .starts = slabs_in_chunk(d) ? job->plan->state : NULL}},
             scratch);
  }
}

static void run(const es_job *job) {
  const es_descriptor *d = &job->plan->descriptor;
  const size_t step = es_max(slabs_in_chunk(d), 1);
  es_parallel(job, run_parts, es_divide_up(job->outer, step) * es_divide_up(d->inner, TILE),
              2 * step * d->length * es_min(d->inner, TILE));
}

static const es_kernel segments = {
    .family = "segments", .accepts = accepts, .prepare = prepare, .run = run};

const es_kernel *const ES_NAME(gradient_kernels)[] = {&segments, NULL};
