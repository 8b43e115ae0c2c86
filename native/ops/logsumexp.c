/* log(sum(exp(z))) of each row or group. */
#include "rows.h"

static void summarise(const es_summary *s) {
  const double *maxima = s->maxima, *log_sums = s->log_sums;
  const es_type type = s->job->plan->output.type;
  void *output = s->job->output;
  for (size_t i = 0, row = s->row, rows = s->rows; i < rows; i++)
    es_store_wide_float(type, output, row + i,
                        isnan(log_sums[i]) ? maxima[i] : maxima[i] + log_sums[i]);
}

static es_status check(es_plan *plan, const es_request *request, size_t lengths[ES_ROLES]) {
  (void)request;
  const es_status status = es_check_rows(
      plan,
      &(es_row_rules){.takes = ES_TAKES_GROUPS, .builds = es_dense_builds, .summarise = summarise});
  if (status) return status;
  const es_groups *groups = plan->descriptor.groups;
  lengths[ES_OUTPUT] = groups ? (size_t)groups->count : 1;
  return es_writes_wide_floats(plan) ? ES_OK : ES_ERROR_TYPE;
}

const es_operation es_logsumexp_operation = {.name = "logsumexp",
                                             .reads = ES_ROLE(ES_INPUT),
                                             .may_read = ES_MASK_AND_BIAS,
                                             .writes = ES_ROLE(ES_OUTPUT),

                                             .empty_result = -INFINITY,
                                             .check = check,
                                             ES_ROW_FIELDS};
