/* The public functions that plan for one input and one output. They build no array of operands, so
 * that firmware which calls only these need not link the code that reads one. */
#include "ops/operations.h"
#include "runtime/planning.h"

static es_status make_request(const es_descriptor *descriptor, const es_tensor_info *input,
                              const es_tensor_info *output, es_request *request) {
  *request =
      (es_request){.descriptor = descriptor, .infos = {[ES_INPUT] = input, [ES_OUTPUT] = output}};
  return es_find_operation(request);
}

es_status es_plan_size(const es_descriptor *descriptor, const es_tensor_info *input,
                       const es_tensor_info *output, size_t *bytes) {
  es_request request;
  const es_status status =
      bytes ? make_request(descriptor, input, output, &request) : ES_ERROR_NULL;
  return status ? status : es_draft_plan(&request, &(es_plan){0}, bytes);
}

es_status es_create(const es_descriptor *descriptor, const es_tensor_info *input,
                    const es_tensor_info *output, void *memory, size_t memory_size,
                    es_plan **plan) {
  if (!plan) return ES_ERROR_NULL;
  *plan = NULL;
  es_request request;
  const es_status status = make_request(descriptor, input, output, &request);
  return status ? status : es_create_plan(&request, memory, memory_size, plan);
}
