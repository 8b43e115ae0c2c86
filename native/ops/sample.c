/* One token from each row, after a penalty, a temperature and three filters. */
#include "rows.h"
#include "runtime/running.h"

static es_status check(es_plan *plan, const es_request *request, size_t lengths[ES_ROLES]) {
  (void)request;
  const es_status status = es_check_rows(plan, &(es_row_rules){.builds = es_sample_builds});
  if (status) return status;
  const es_type previous = plan->types[ES_PREVIOUS];
  if (plan->descriptor.inner != 1) return ES_ERROR_DESCRIPTOR;
  if (plan->descriptor.mode != ES_MODE_ACCURATE) return ES_ERROR_UNSUPPORTED;
  lengths[ES_OUTPUT] = 1;
  lengths[ES_SETTINGS] = sizeof(es_sampling) / sizeof(double);
  const bool suit = plan->types[ES_SETTINGS] == ES_FLOAT64 &&
                    (!previous || previous == ES_INT32 || previous == ES_INT64);
  return suit ? ES_OK : ES_ERROR_TYPE;
}

static es_status read_operands(es_job *job, const es_operands *operands) {
  es_row_arguments *arguments = job->arguments;
  arguments->previous_count = 0;
  const es_status status = es_read_rows(job, operands);
  if (status || !(operands->roles & ES_ROLE(ES_PREVIOUS))) return status;

  const es_operand *operand = operands->of[ES_PREVIOUS];
  job->data[ES_PREVIOUS] = operand->data;
  if (!operand->rank || operand->rank > ES_MAX_RANK || operand->strides) return ES_ERROR_OPERAND;
  if (!operand->shape) return ES_ERROR_NULL;
  arguments->previous_count = operand->shape[operand->rank - 1];
  es_extent extent = {(uintptr_t)operand->data, es_item_size(job->plan->types[ES_PREVIOUS])};
  if (__builtin_mul_overflow(extent.bytes, job->outer, &extent.bytes) ||
      __builtin_mul_overflow(extent.bytes, arguments->previous_count, &extent.bytes) ||
      extent.bytes > PTRDIFF_MAX)
    return ES_ERROR_TOO_LARGE;
  if (extent.bytes && !operand->data) return ES_ERROR_NULL;
  return es_overlap(es_extent_of(job, ES_OUTPUT), extent) ? ES_ERROR_OVERLAP : ES_OK;
}

static bool is_factor(double value) { return value >= 1e-30 && value <= 1e30; }

static bool is_share(double value) { return value >= 0 && value <= 1; }

static bool is_valid(es_sampling s) {
  return is_factor(s.repetition_penalty) && (s.temperature == 0 || is_factor(s.temperature)) &&
         s.top_k >= 0 && s.top_k < INFINITY && s.top_k == floor(s.top_k) && is_share(s.top_p) &&
         is_share(s.min_p) && is_share(s.uniform) && s.uniform < 1;
}

static es_status check_values(const es_job *job) {
  const es_row_arguments *arguments = job->arguments;
  const int64_t length = (int64_t)job->plan->descriptor.length;
  for (size_t row = 0; row < job->outer; row++) {
    es_sampling settings;
    memcpy(&settings, (const char *)job->data[ES_SETTINGS] + row * sizeof settings,
           sizeof settings);
    if (!is_valid(settings)) return ES_ERROR_SETTINGS;
  }
  for (size_t i = 0; i < job->outer * arguments->previous_count; i++)
    if (es_load_position(job->plan->types[ES_PREVIOUS], job->data[ES_PREVIOUS], i) >= length)
      return ES_ERROR_INDEX;
  return length ? ES_OK : ES_ERROR_ROW;
}

const es_operation es_sample_operation = {.name = "sample",
                                          .reads = ES_ROLE(ES_INPUT) | ES_ROLE(ES_SETTINGS),
                                          .may_read = ES_MASK_AND_BIAS | ES_ROLE(ES_PREVIOUS),
                                          .writes = ES_ROLE(ES_OUTPUT),
                                          .per_run = ES_ROLE(ES_MASK),
                                          .writes_positions = true,

                                          .check = check,
                                          .choose_kernel = es_choose_row_kernel,
                                          .read_operands = read_operands,
                                          .check_values = check_values};
