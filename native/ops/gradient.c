/* The gradients of softmax and log-softmax, from the forward input and the output's gradient. */
#include "rows.h"

static es_status check(es_plan *plan, const es_request *request, size_t lengths[ES_ROLES]) {
  (void)request, (void)lengths;
  const es_status status = es_check_rows(
      plan,
      &(es_row_rules){.takes = ES_TAKES_GROUPS, .keeps_terms = true, .builds = es_gradient_builds});
  if (status) return status;
  const es_type type = plan->input.type;
  if (!plan->types[ES_GRADIENT]) plan->types[ES_GRADIENT] = type;
  const bool alike = plan->output.type == type && plan->types[ES_GRADIENT] == type;
  return alike && !es_is_quantized(type) ? ES_OK : ES_ERROR_TYPE;
}

#define GRADIENT                                                                                   \
  .reads = ES_ROLE(ES_INPUT) | ES_ROLE(ES_GRADIENT), .writes = ES_ROLE(ES_OUTPUT),                 \
  .in_place = true, .check = check, ES_ROW_FIELDS

const es_operation es_softmax_grad_operation = {.name = "softmax_grad", GRADIENT};
const es_operation es_log_softmax_grad_operation = {.name = "log_softmax_grad", GRADIENT};
