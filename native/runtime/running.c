#include "running.h"

#include "float_mode.h"

es_status es_check_buffers(const es_job *job) {
  const es_plan *plan = job->plan;
  const es_operation *operation = es_operation_of(plan);
  const es_role_set roles = operation->reads | operation->writes;
  ES_FOR_EACH_ROLE (role, roles) {
    size_t bytes;
    if (__builtin_mul_overflow(job->outer, plan->outer_strides[role], &bytes) ||
        bytes > PTRDIFF_MAX)
      return ES_ERROR_TOO_LARGE;
    if (bytes && !job->data[role]) return ES_ERROR_NULL;
  }
  if (plan->workspace_size && es_has_elements(job) && !job->workspace) return ES_ERROR_NULL;

  ES_FOR_EACH_ROLE (result, operation->writes)
    ES_FOR_EACH_ROLE (role, roles & ~ES_ROLE(result)) {
      const es_extent a = es_extent_of(job, result), b = es_extent_of(job, role);
      const bool in_place = operation->in_place && a.start == b.start && a.bytes == b.bytes;
      if (!in_place && es_overlap(a, b)) return ES_ERROR_OVERLAP;
    }
  return ES_OK;
}

es_status es_read_buffers(es_job *job, const es_operands *operands) {
  const es_operation *operation = es_operation_of(job->plan);
  ES_FOR_EACH_ROLE (role, operation->reads | operation->writes) {
    if (operands->of[role]->rank) return ES_ERROR_OPERAND;
    job->data[role] = operands->of[role]->data;
  }
  return es_check_buffers(job);
}

static void write_empty_result(const es_job *job) {
  const es_plan *plan = job->plan;
  const size_t count = es_extent_of(job, ES_OUTPUT).bytes / es_type_size(plan->output.type);
  for (size_t i = 0; i < count; i++)
    es_store_wide_float(plan->output.type, job->output, i, es_operation_of(plan)->empty_result);
}

/* Whether a denormal input can show in the result: in its order, or in digits that it lacks. */
static bool keeps_denormals(const es_plan *plan) {
  return es_operation_of(plan)->keeps_denormals ||
         (!ES_SMALL && plan->output.type == ES_FLOAT64 && plan->input.type != ES_FLOAT64);
}

es_status es_run_job(es_job *job) {
  const es_plan *plan = job->plan;
  const es_operation *operation = es_operation_of(plan);
  if (!job->outer || !plan->outer_strides[ES_OUTPUT]) return ES_OK;
  es_status status = operation->check_values ? operation->check_values(job) : ES_OK;
  if (status) return status;
  if (!operation->in_place && !es_has_elements(job)) {
    write_empty_result(job);
    return ES_OK;
  }
  /* Kernels add offsets to it even when they use none of it, which C forbids on NULL. */
  job->workspace = plan->workspace_size ? job->workspace + -(uintptr_t)job->workspace % ES_ALIGNMENT
                                        : job->output;

#if !ES_SMALL
  job->status = &status;
#endif
  es_float_mode callers = es_enter_float_mode(!keeps_denormals(plan));
  plan->kernel->run(job);
  es_set_float_mode(callers);
  return status;
}

es_status es_run_plan(const es_plan *plan, size_t outer, const es_operands *operands,
                      void *workspace) {
  if ((operands->roles & ~es_operation_of(plan)->per_run) != es_roles_of(plan))
    return ES_ERROR_OPERAND;
  es_job job;
  es_start_job(&job, plan, outer, operands->of[ES_INPUT]->data,
               (void *)operands->of[ES_OUTPUT]->data, workspace);
#if ES_SMALL
  const es_status status = es_read_buffers(&job, operands);
#else
  es_arguments arguments;
  job.arguments = &arguments;
  const es_status status = plan->operation->read_operands(&job, operands);
#endif
  return status ? status : es_run_job(&job);
}
