/* The k best entries of each row: their probabilities, or the logarithms, and their indices. */
#include "rows.h"

/* 0 for a type that is no integer. */
static uint64_t largest_of(es_type type) {
  if (type < ES_INT8 || type > ES_UINT64) return 0;
  const bool is_signed =
      type == ES_INT8 || type == ES_INT16 || type == ES_INT32 || type == ES_INT64;
  return UINT64_MAX >> (64 - 8 * es_item_size(type) + is_signed);
}

static es_status check(es_plan *plan, const es_request *request, size_t lengths[ES_ROLES]) {
  (void)request;
  const es_status status =
      es_check_rows(plan, &(es_row_rules){.takes = ES_TAKES_K, .builds = es_dense_builds});
  if (status) return status;
  if (plan->descriptor.k > plan->descriptor.length) return ES_ERROR_DESCRIPTOR;
  lengths[ES_OUTPUT] = lengths[ES_INDICES] = plan->descriptor.k;
  if (!plan->types[ES_INDICES]) plan->types[ES_INDICES] = ES_INT64;
  const uint64_t largest = largest_of(plan->types[ES_INDICES]);
  return largest && es_max(plan->descriptor.length, 1) - 1 <= largest ? ES_OK : ES_ERROR_TYPE;
}

#define TOP_K                                                                                      \
  .reads = ES_ROLE(ES_INPUT), .may_read = ES_MASK_AND_BIAS,                                        \
  .writes = ES_ROLE(ES_OUTPUT) | ES_ROLE(ES_INDICES), .keeps_denormals = true, .check = check,     \
  ES_ROW_FIELDS

const es_operation es_top_k_operation = {.name = "top_k", TOP_K};
const es_operation es_log_top_k_operation = {.name = "log_top_k", TOP_K};
