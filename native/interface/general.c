/* The public functions on arrays of operands. */
#include "ops/operations.h"
#include "runtime/planning.h"
#include "runtime/running.h"
#include "sorting.h"

static es_status make_request(const es_descriptor *descriptor, const es_operand *given,
                              size_t count, es_operands *operands, es_request *request) {
  const es_status status = es_sort_operands(given, count, operands);
  if (status) return status;
  *request = (es_request){.descriptor = descriptor, .roles = operands->roles, .operands = operands};
  ES_FOR_EACH_ROLE (role, operands->roles & ~(ES_ROLE(ES_MASK) | ES_ROLE(ES_WEIGHTS)))
    if (!(request->infos[role] = operands->of[role]->info)) return ES_ERROR_NULL;
  return es_find_operation(request);
}

es_status es_plan_size_operands(const es_descriptor *descriptor, const es_operand *given,
                                size_t count, size_t *bytes) {
  if (!bytes) return ES_ERROR_NULL;
  es_operands operands;
  es_request request;
  const es_status status = make_request(descriptor, given, count, &operands, &request);
  return status ? status : es_draft_plan(&request, &(es_plan){0}, bytes);
}

es_status es_create_operands(const es_descriptor *descriptor, const es_operand *given, size_t count,
                             void *memory, size_t memory_size, es_plan **plan) {
  if (!plan) return ES_ERROR_NULL;
  *plan = NULL;
  es_operands operands;
  es_request request;
  const es_status status = make_request(descriptor, given, count, &operands, &request);
  return status ? status : es_create_plan(&request, memory, memory_size, plan);
}

es_status es_run_operands(const es_plan *plan, size_t outer, const es_operand *given, size_t count,
                          void *workspace) {
  if (!plan) return ES_ERROR_NULL;
  es_operands operands;
  const es_status status = es_sort_operands(given, count, &operands);
  return status ? status : es_run_plan(plan, outer, &operands, workspace);
}
