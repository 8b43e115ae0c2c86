#include "edgesoftmax.h"

es_status es_run_call(const es_call *call) {
  if (!call) return ES_ERROR_NULL;
  if (call->size != sizeof *call) return ES_ERROR_STRUCT_SIZE;
  return es_run(call->plan, call->outer, call->input, call->output, call->mask, call->workspace);
}
