/* A small build has its own es_run_rows. */
#include "row_kernel.h"

static void run_range(const es_job *job, size_t first, size_t end, void *scratch) {
  (void)scratch;
  const es_row_kernel *kernel = (const es_row_kernel *)job->plan->kernel;
  const es_descriptor *d = &job->plan->descriptor;
  for (size_t row = first; row < end; row++)
    kernel->run_row(job->plan, job->input, job->output,
                    row / d->inner * d->length * d->inner + row % d->inner);
}

void es_run_rows(const es_job *job) {
  const es_descriptor *d = &job->plan->descriptor;
  es_parallel(job, run_range, job->outer * d->inner, 4 * d->length); /* about that much slower */
}
