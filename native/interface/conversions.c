/* es_quantize and es_dequantize. Their kernels have no tables, so a draft of a plan can run. */
#include "ops/operations.h"
#include "runtime/planning.h"
#include "runtime/running.h"

/* Each element is a unit of `outer`. */
static es_status convert(es_op op, es_type quotient, const es_tensor_info *input, const void *from,
                         const es_tensor_info *output, void *to, size_t count) {
  const es_descriptor descriptor = {
      .size = sizeof descriptor, .op = op, .length = count > 0, .inner = 1, .quotient = quotient};
  es_request request = {.descriptor = &descriptor,
                        .infos = {[ES_INPUT] = input, [ES_OUTPUT] = output}};
  es_plan plan = {0};
  es_status status = es_find_operation(&request);
  if (!status) status = es_draft_plan(&request, &plan, &(size_t){0});
  if (status) return status;
  es_job job;
  es_start_job(&job, &plan, count, from, to, NULL);
  status = es_check_buffers(&job);
  return status ? status : es_run_job(&job);
}

es_status es_quantize(es_type type, const void *reals, const es_tensor_info *info, void *steps,
                      size_t count, es_type quotient) {
  const es_tensor_info floats = {.size = sizeof floats, .type = type, .scale = 1};
  return convert(ES_QUANTIZE, quotient, &floats, reals, info, steps, count);
}

es_status es_dequantize(const es_tensor_info *info, const void *steps, es_type type, void *reals,
                        size_t count) {
  const es_tensor_info floats = {.size = sizeof floats, .type = type, .scale = 1};
  return convert(ES_DEQUANTIZE, 0, info, steps, &floats, reals, count);
}
