/* What the operators along the last axis share. A task is some whole rows, so the session's threads
 * change no bit. */
#include <string.h>

#include "node.h"

#define TASK_ELEMENTS 32768

typedef struct job {
  const es_plan *plan;
  const es_operand *operands;
  size_t count, rows, task_rows, row_bytes;
} job;

static es_status run_task(const void *shared, size_t task, void *workspace) {
  const job *j = shared;
  const size_t first = task * j->task_rows, left = j->rows - first;
  es_operand parts[ES_MAX_PLAN_OPERANDS];
  memcpy(parts, j->operands, j->count * sizeof *parts);
  for (size_t i = 0; i < j->count; i++)
    if (parts[i].role == ES_INPUT || parts[i].role == ES_OUTPUT)
      parts[i].data = (const char *)parts[i].data + first * j->row_bytes;
  return es_run_operands(j->plan, left < j->task_rows ? left : j->task_rows, parts, j->count,
                         workspace);
}

es_operand es_operand_of(es_role role, const es_strided *t) {
  return (es_operand){.size = sizeof(es_operand), .role = role, .info = &t->info, .data = t->data};
}

const char *es_run_rows(es_node_call *call, es_descriptor descriptor, const es_strided *x,
                        const es_operand *operands, size_t count) {
  if (!es_elements(&x->shape)) return NULL;
  const size_t length = es_size_from_end(&x->shape, 1);
  descriptor.size = sizeof descriptor, descriptor.length = length, descriptor.inner = 1;
  es_borrowed_plan borrowed;
  const char *failure =
      es_failure(es_borrow_plan(&call->node->plans, &descriptor, operands, count, &borrowed));
  if (failure) return failure;
  const job j = {.plan = borrowed.plan,
                 .operands = operands,
                 .count = count,
                 .rows = es_elements(&x->shape) / length,
                 .task_rows = (TASK_ELEMENTS + length - 1) / length,
                 .row_bytes = length * es_stored_size(x->info.type)};
  failure =
      es_run_tasks(call, j.plan, run_task, &j, (j.rows + j.task_rows - 1) / j.task_rows, true);
  es_return_plan(&borrowed);
  return failure;
}
