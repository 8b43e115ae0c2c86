#include "float_rows.h"

#include "attributes.h"

es_status es_check_float_rows(const es_plan *plan, unsigned taken) {
  const es_descriptor *d = &plan->descriptor;
  const es_status status = es_check_attributes(d, taken);
  if (status) return status;
  if (d->mode != ES_MODE_ACCURATE || d->inner != 1) return ES_ERROR_UNSUPPORTED;
  ES_FOR_EACH_ROLE (role, plan->roles)
    if (plan->types[role] != ES_FLOAT32) return ES_ERROR_TYPE;
  return ES_OK;
}

es_status es_read_float_rows(es_job *job, const es_operands *operands) {
  const es_status status = es_read_buffers(job, operands);
  if (status) return status;
  const es_extent result = es_extent_of(job, ES_OUTPUT);
  ES_FOR_EACH_ROLE (role, operands->roles & ~ES_INPUT_AND_OUTPUT) {
    const es_operand *operand = operands->of[role];
    if (operand->rank) return ES_ERROR_OPERAND;
    if (result.bytes && !operand->data) return ES_ERROR_NULL;
    job->data[role] = operand->data;
    const es_extent extent = es_extent_beside_result(job, role);
    if (es_overlap(result, extent) && !(role == ES_RESIDUAL && extent.start == result.start))
      return ES_ERROR_OVERLAP;
  }
  return ES_OK;
}
