/* Sharing tasks among a caller's threads. Their number is not known, so the work is cut finely. */
#include <stdatomic.h>

#include "float_mode.h"
#include "plan.h"

/* A host's threads spin between its own nodes, so they take less work than a pool's would. */
#define ELEMENTS_PER_PIECE 8192

typedef struct pieces {
  const es_job *job;
  es_range_fn *function;
  size_t tasks, count;
  es_float_mode float_mode;
  atomic_bool *is_scratch_taken; /* there is as much scratch memory as there are pieces */
} pieces;

/* It takes the first scratch memory that is free, so a few threads keep using the same few. */
static void run_piece(void *shared, size_t piece) {
  const pieces *p = shared;
  size_t scratch = 0;
  while (atomic_exchange(&p->is_scratch_taken[scratch], true)) scratch = (scratch + 1) % p->count;
  const size_t each = p->tasks / p->count, longer = p->tasks % p->count,
               first = piece * each + es_min(piece, longer);
  const es_float_mode own = es_get_float_mode();
  es_set_float_mode(p->float_mode);
  p->function(p->job, first, first + each + (piece < longer), es_scratch(p->job, scratch));
  es_set_float_mode(own);
  atomic_store(&p->is_scratch_taken[scratch], false);
}

void es_parallel_on_lent(const es_job *job, es_range_fn *function, size_t tasks, size_t elements) {
  const size_t count = es_min((size_t)job->plan->descriptor.threads,
                              tasks / es_divide_up(ELEMENTS_PER_PIECE, es_max(elements, 1)));
  if (count <= 1) {
    function(job, 0, tasks, es_scratch(job, 0));
    return;
  }
  atomic_bool is_scratch_taken[ES_MAX_THREADS] = {0};
  pieces p = {job, function, tasks, count, es_get_float_mode(), is_scratch_taken};
  job->lent->run(job->lent->context, run_piece, count, &p);
}
