/* Softmax and log-softmax, between any two real types. */
#include "rows.h"

static es_status check(es_plan *plan, const es_request *request, size_t lengths[ES_ROLES]) {
  (void)request, (void)lengths;
  const bool is_log = plan->descriptor.op == ES_LOG_SOFTMAX;
  const es_row_rules rules = {.takes = ES_TAKES_GROUPS,
                              .takes_epsilon = !is_log,
                              .keeps_terms = !is_log,
                              .builds = es_dense_builds};
  return es_check_rows(plan, ES_SMALL ? NULL : &rules);
}

#define SOFTMAX                                                                                    \
  .reads = ES_ROLE(ES_INPUT), .writes = ES_ROLE(ES_OUTPUT), .may_read = ES_MASK_AND_BIAS,          \
  .in_place = true, .check = check, ES_ROW_FIELDS

const es_operation es_softmax_operation = {.name = "softmax", SOFTMAX};
const es_operation es_log_softmax_operation = {.name = "log_softmax", SOFTMAX};
