/* The Softmax and LogSoftmax operators, along the last axis. A task is some whole rows. */
#include "operators.h"

#define TASK_ELEMENTS 32768

typedef struct job {
  es_plan *plan;
  es_strided x, y;
  size_t rows, task_rows, row_bytes;
} job;

static es_status run_task(const void *shared, size_t task, void *workspace) {
  const job *j = shared;
  const size_t first = task * j->task_rows, left = j->rows - first, offset = first * j->row_bytes;
  return es_run(j->plan, left < j->task_rows ? left : j->task_rows, j->x.data + offset,
                j->y.data + offset, NULL, workspace);
}

const char *es_run_softmax_node(es_node_call *call) {
  job j;
  const char *failure = es_read_rows(call, &j.x, &j.y);
  if (failure || !es_elements(&j.x.shape)) return failure;
  const size_t length = es_size_from_end(&j.x.shape, 1);
  const es_descriptor descriptor = {.size = sizeof descriptor,
                                    .op = call->node->of->kind->op,
                                    .length = length,
                                    .inner = 1,
                                    .allows_zero_beta = 1,
                                    .beta = call->node->beta};
  if ((failure = es_failure(es_create(&descriptor, &j.x.info, &j.y.info, NULL, 0, &j.plan))))
    return failure;
  j.rows = es_elements(&j.x.shape) / length;
  j.task_rows = (TASK_ELEMENTS + length - 1) / length;
  j.row_bytes = length * es_stored_size(j.x.info.type);
  failure =
      es_run_tasks(call, j.plan, run_task, &j, (j.rows + j.task_rows - 1) / j.task_rows, true);
  es_destroy(j.plan);
  return failure;
}
