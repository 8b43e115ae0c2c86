#include "rows.h"

#include "runtime/isa.h"
#include "runtime/running.h"

#if ES_SMALL

es_status es_check_rows(es_plan *plan, const es_row_rules *rules) {
  (void)rules;
  return es_check_attributes(&plan->descriptor, ES_TAKES_BETA);
}

#else

static es_status check_groups(const es_descriptor *d, const es_plan *plan, es_row_parameters *p) {
  if (d->mode != ES_MODE_ACCURATE || es_has_bias(plan)) return ES_ERROR_UNSUPPORTED;
  const es_groups *groups = d->groups;
  if (groups->size != sizeof *groups) return ES_ERROR_STRUCT_SIZE;
  if (!(groups->epsilon >= 0 && groups->epsilon <= (p->rules.takes_epsilon ? 1e30 : 0)))
    return ES_ERROR_DESCRIPTOR;
  if (groups->count < 0) return ES_ERROR_GROUPS;
  p->survey.needs_ids = !es_writes_rows(plan);
  if (p->survey.needs_ids && groups->count > INT32_MAX) return ES_ERROR_TOO_LARGE;
  return es_survey_groups(d, &p->survey);
}

es_status es_check_rows(es_plan *plan, const es_row_rules *rules) {
  const es_descriptor *d = &plan->descriptor;
  const es_status status = es_check_attributes(d, ES_TAKES_BETA | rules->takes);
  if (status) return status;
  if (es_has_bias(plan) && !es_is_float(plan->types[ES_BIAS])) return ES_ERROR_TYPE;
  es_row_parameters *p = (es_row_parameters *)&plan->parameters;
  p->rules = *rules;
  return d->groups ? check_groups(d, plan, p) : ES_OK;
}

es_status es_add_view(es_job *job, const es_operand *operand, es_view *view) {
  const es_plan *plan = job->plan;
  const bool is_mask = operand->role == ES_MASK;
  if (is_mask && !plan->kernel->takes_mask) return ES_ERROR_MASK;
  job->data[operand->role] = view;
  return es_view_open(operand, is_mask ? 1 : es_type_size(plan->types[operand->role]),
                      job->outer * plan->descriptor.length * plan->descriptor.inner, view);
}

/* From a view's lowest byte to its highest. */
static es_extent extent_of_view(const es_view *view) {
  es_extent extent = {(uintptr_t)view->data, view->item_size};
  for (size_t axis = 0; axis < view->rank; axis++) {
    const size_t reach = (view->shape[axis] - 1) * (size_t)view->strides[axis];
    if (view->strides[axis] < 0) extent.start += reach;
    extent.bytes += view->strides[axis] < 0 ? -reach : reach;
  }
  return extent;
}

es_status es_read_rows(es_job *job, const es_operands *operands) {
  es_row_arguments *arguments = job->arguments;
  job->data[ES_MASK] = job->data[ES_BIAS] = NULL;
  es_status status = es_read_buffers(job, operands);
  if (status || !es_has_elements(job)) return status;
  ES_FOR_EACH_ROLE (role, operands->roles & ES_MASK_AND_BIAS) {
    es_view *view = role == ES_MASK ? &arguments->mask : &arguments->bias;
    if ((status = es_add_view(job, operands->of[role], view))) return status;
    const es_extent extent = extent_of_view(view);
    ES_FOR_EACH_ROLE (result, job->plan->operation->writes)
      if (es_overlap(es_extent_of(job, result), extent)) return ES_ERROR_OVERLAP;
  }
  return ES_OK;
}

#endif

bool es_choose_row_kernel(es_plan *plan, es_needs *needs) {
  es_descriptor *d = &plan->descriptor;
  if (d->mode == ES_MODE_TFLITE) {
    d->isa = ES_ISA_SCALAR;
    return es_try_kernels(plan, es_tflite_kernels, needs);
  }
#if ES_SMALL
  const es_build *builds = es_dense_builds;
#else
  if (es_try_kernels(plan, es_exact_channels_kernels, needs)) {
    d->isa = ES_ISA_SCALAR;
    return true;
  }
  const es_build *builds = d->groups ? es_grouped_builds : es_rows_of(plan)->rules.builds;
#endif
  return es_try_builds(plan, builds, es_needs_double(plan), needs);
}
