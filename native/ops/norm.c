/* Layer normalization, and its form without a mean. */
#include "attributes.h"
#include "float_rows.h"
#include "runtime/isa.h"

extern const es_build es_norm_builds[]; /* from kernels/norm */

static es_status check(es_plan *plan, const es_request *request, size_t lengths[ES_ROLES]) {
  (void)request, (void)lengths;
  const double epsilon = plan->descriptor.epsilon;
  if (!(epsilon >= 0 && epsilon <= 1e30)) return ES_ERROR_DESCRIPTOR;
  return es_check_float_rows(plan, ES_TAKES_EPSILON);
}

static bool choose_kernel(es_plan *plan, es_needs *needs) {
  return es_try_builds(plan, es_norm_builds, false, needs);
}

#define NORM                                                                                       \
  .reads = ES_ROLE(ES_INPUT), .writes = ES_ROLE(ES_OUTPUT), .in_place = true, .check = check,      \
  .choose_kernel = choose_kernel, .read_operands = es_read_float_rows

const es_operation es_layer_norm_operation = {
    .name = "layer_norm", .may_read = ES_ROLE(ES_FACTORS) | ES_ROLE(ES_BIAS), NORM};
const es_operation es_rms_norm_operation = {
    .name = "rms_norm", .may_read = ES_ROLE(ES_FACTORS), NORM};
