/* activation(x * weights' + bias) + residual. The plan reads the packed weights where they lie. */
#include "linear.h"

#include "attributes.h"
#include "runtime/isa.h"

static es_status check(es_plan *plan, const es_request *request, size_t lengths[ES_ROLES]) {
  const es_descriptor *d = &plan->descriptor;
  es_linear_parameters *p = (es_linear_parameters *)&plan->parameters;
  if (d->activation < ES_NO_ACTIVATION || d->activation > ES_SILU) return ES_ERROR_DESCRIPTOR;
  const es_weights *weights = request->operands->of[ES_WEIGHTS]->data;
  if (!weights) return ES_ERROR_NULL;
  const es_status status = es_read_packed_header(weights->packed, weights->bytes, &p->layout);
  if (status) return status;
  if (d->length != p->layout.inputs) return ES_ERROR_OPERAND;
  p->packed = weights->packed;
  lengths[ES_OUTPUT] = p->layout.outputs;
  return es_check_float_rows(plan, ES_TAKES_ACTIVATION);
}

static bool choose_kernel(es_plan *plan, es_needs *needs) {
  return es_try_builds(plan, es_linear_builds, false, needs);
}

const es_operation es_linear_operation = {.name = "linear",
                                          .reads = ES_ROLE(ES_INPUT),
                                          .may_read = ES_ROLE(ES_BIAS) | ES_ROLE(ES_RESIDUAL),
                                          .writes = ES_ROLE(ES_OUTPUT),
                                          .constants = ES_ROLE(ES_WEIGHTS),
                                          .in_place = true,
                                          .check = check,
                                          .choose_kernel = choose_kernel,
                                          .read_operands = es_read_float_rows};
