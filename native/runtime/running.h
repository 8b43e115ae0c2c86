/* Checking a job's buffers, and handing it to the plan's kernel. */
#ifndef ES_RUNTIME_RUNNING_H
#define ES_RUNTIME_RUNNING_H

#include "plan.h"

/* Field by field, since an initialiser costs a Cortex-M a call of memset, a byte at a time. */
static inline void es_start_job(es_job *job, const es_plan *plan, size_t outer, const void *input,
                                void *output, void *workspace) {
  job->plan = plan;
  job->outer = outer;
  job->data[ES_INPUT] = job->input = input;
  job->data[ES_OUTPUT] = job->output = output;
  job->workspace = workspace;
#if !ES_SMALL
  job->next = NULL, job->lent = NULL;
#endif
}

/* Checks the data of the required operands, which are in C order. */
es_status es_check_buffers(const es_job *job);

/* Likewise, after taking that data from `operands`. Without optional operands, this is all that
 * `read_operands` must do. */
es_status es_read_buffers(es_job *job, const es_operands *operands);

/* Runs a job whose operands are checked. */
es_status es_run_job(es_job *job);

/* Runs any plan on any operands. */
es_status es_run_plan(const es_plan *plan, size_t outer, const es_operands *operands,
                      void *workspace);

/* Addresses. */
typedef struct es_extent {
  uintptr_t start;
  size_t bytes;
} es_extent;

static inline es_extent es_extent_of(const es_job *job, es_role role) {
  return (es_extent){(uintptr_t)job->data[role], job->outer * job->plan->outer_strides[role]};
}

static inline bool es_overlap(es_extent a, es_extent b) {
  return a.bytes && b.bytes && (a.start - b.start < b.bytes || b.start - a.start < a.bytes);
}

#endif
