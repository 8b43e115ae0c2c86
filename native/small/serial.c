/* es_parallel where there are no threads. */
#include "runtime/plan.h"

void es_parallel(const es_job *job, es_range_fn *function, size_t tasks, size_t elements) {
  (void)elements;
  function(job, 0, tasks, es_scratch(job, 0));
}
