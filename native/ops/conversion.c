/* Between float32 or float64 and quantized integers. */
#include "conversion.h"

#include "attributes.h"
#include "runtime/isa.h"
#include "runtime/running.h"

static bool is_wide_float(es_type type) { return type == ES_FLOAT32 || type == ES_FLOAT64; }

static es_status check(es_plan *plan, const es_request *request, size_t lengths[ES_ROLES]) {
  (void)request, (void)lengths;
  const es_descriptor *d = &plan->descriptor;
  const es_status status = es_check_attributes(d, 0);
  if (status) return status;
  if (d->mode != ES_MODE_ACCURATE) return ES_ERROR_UNSUPPORTED;
  const es_type in = plan->input.type, out = plan->output.type;
  const bool suit = d->op == ES_QUANTIZE
                        ? is_wide_float(in) && es_is_quantized(out) && is_wide_float(d->quotient)
                        : es_is_quantized(in) && is_wide_float(out) && !d->quotient;
  return suit ? ES_OK : ES_ERROR_TYPE;
}

/* The kernel in float is quicker, and declines what it cannot round as the one in double does. */
static bool choose_kernel(es_plan *plan, es_needs *needs) {
  return es_try_builds(plan, es_conversion_builds, false, needs) ||
         es_try_builds(plan, es_conversion_builds, true, needs);
}

#define CONVERSION                                                                                 \
  .reads = ES_ROLE(ES_INPUT), .writes = ES_ROLE(ES_OUTPUT), .keeps_denormals = true,               \
  .check = check, .choose_kernel = choose_kernel, .read_operands = es_read_buffers

const es_operation es_quantize_operation = {.name = "quantize", CONVERSION};
const es_operation es_dequantize_operation = {.name = "dequantize", CONVERSION};
