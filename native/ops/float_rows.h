/* What the linear layer and the norms share: rows of float32, with all operands in C order. */
#ifndef ES_OPS_FLOAT_ROWS_H
#define ES_OPS_FLOAT_ROWS_H

#include "runtime/running.h"

/* `taken` are the operation's own attributes, as ES_TAKES_ bits. */
es_status es_check_float_rows(const es_plan *plan, unsigned taken);

/* Their `read_operands`. A residual is as large as the result, and any other optional operand is as
 * large as a row of it. */
es_status es_read_float_rows(es_job *job, const es_operands *operands);

/* NULL if the plan lacks it. */
static inline const char *es_optional_data(const es_job *job, es_role role) {
  return es_has_role(job->plan, role) ? job->data[role] : NULL;
}

/* That of any operand but the input. A residual is as large as the result, and others as its row.
 */
static inline es_extent es_extent_beside_result(const es_job *job, es_role role) {
  const size_t rows = role == ES_RESIDUAL || role == ES_OUTPUT ? job->outer : 1;
  return (es_extent){(uintptr_t)job->data[role], rows * job->plan->outer_strides[ES_OUTPUT]};
}

#endif
