/* -log_softmax(z)[target] of each row, without writing the row. */
#include "rows.h"

static int64_t target_of(const es_job *job, size_t row) {
  return es_load_position(job->plan->types[ES_TARGETS], job->data[ES_TARGETS], row);
}

static bool is_ignored(const es_job *job, int64_t target) {
  return job->plan->descriptor.has_ignore_index && target == job->plan->descriptor.ignore_index;
}

static es_status check_values(const es_job *job) {
  const es_descriptor *d = &job->plan->descriptor;
  for (size_t row = 0; row < job->outer * d->inner; row++) {
    const int64_t target = target_of(job, row);
    if ((uint64_t)target >= d->length && !is_ignored(job, target)) return ES_ERROR_INDEX;
  }
  return ES_OK;
}

static void summarise(const es_summary *s) {
  const es_job *job = s->job;
  for (size_t i = 0; i < s->rows; i++) {
    const int64_t target = target_of(job, s->row + i);
    double loss = 0;
    /* The range again, in case another thread has changed the targets since they were checked. */
    if (!is_ignored(job, target) && (uint64_t)target < job->plan->descriptor.length)
      loss = es_is_masked(job, s->row + i, (size_t)target)
                 ? INFINITY
                 : s->log_sums[i] - s->shifted(s, i, (size_t)target);
    es_store_wide_float(job->plan->output.type, job->output, s->row + i, loss);
  }
}

static es_status check(es_plan *plan, const es_request *request, size_t lengths[ES_ROLES]) {
  (void)request;
  const es_status status =
      es_check_rows(plan, &(es_row_rules){.builds = es_dense_builds, .summarise = summarise});
  if (status) return status;
  const es_type targets = plan->types[ES_TARGETS];
  lengths[ES_TARGETS] = lengths[ES_OUTPUT] = 1;
  const bool suit = es_writes_wide_floats(plan) && (targets == ES_INT32 || targets == ES_INT64);
  return suit ? ES_OK : ES_ERROR_TYPE;
}

const es_operation es_cross_entropy_operation = {.name = "cross_entropy",
                                                 .reads = ES_ROLE(ES_INPUT) | ES_ROLE(ES_TARGETS),
                                                 .may_read = ES_MASK_AND_BIAS,
                                                 .writes = ES_ROLE(ES_OUTPUT),
                                                 .check = check,
                                                 .check_values = check_values,
                                                 ES_ROW_FIELDS};
