/* The public functions that run on fixed operands. A small build has its own. */
#include "ops/rows.h"
#include "runtime/running.h"

static es_status run_masked(es_job *job, const es_mask *m) {
  if (!job->plan->outer_strides[ES_OUTPUT]) return ES_OK; /* k is 0, so no mask is read */
  if (m->size != sizeof *m) return ES_ERROR_STRUCT_SIZE;
  const es_operand mask = {
      .role = ES_MASK, .data = m->data, .rank = m->rank, .shape = m->shape, .strides = m->strides};
  es_view view;
  const es_status status = es_add_view(job, &mask, &view);
  return status ? status : es_run_job(job);
}

/* `third` is the operand besides the input and the output, if `role` is not 0. */
static inline es_status run(const es_plan *plan, size_t outer, const void *input, void *output,
                            es_role role, const void *third, const es_mask *mask, void *workspace) {
  if (!plan) return ES_ERROR_NULL;
  if (es_roles_of(plan) != (ES_INPUT_AND_OUTPUT | (role ? ES_ROLE(role) : 0)))
    return ES_ERROR_ENTRY;
  es_job job;
  es_start_job(&job, plan, outer, input, output, workspace);
  job.data[role] = third;
  job.data[ES_MASK] = job.data[ES_BIAS] = NULL;
  const es_status status = es_check_buffers(&job);
  if (status) return status;
  return mask && es_has_elements(&job) ? run_masked(&job, mask) : es_run_job(&job);
}

es_status es_run(const es_plan *plan, size_t outer, const void *input, void *output,
                 const es_mask *mask, void *workspace) {
  return run(plan, outer, input, output, 0, NULL, mask, workspace);
}

es_status es_run_top_k(const es_plan *plan, size_t outer, const void *input, void *values,
                       void *indices, const es_mask *mask, void *workspace) {
  return run(plan, outer, input, values, ES_INDICES, indices, mask, workspace);
}

es_status es_run_grad(const es_plan *plan, size_t outer, const void *output_gradient,
                      const void *input, void *input_gradient, const es_mask *mask,
                      void *workspace) {
  return run(plan, outer, input, input_gradient, ES_GRADIENT, output_gradient, mask, workspace);
}
