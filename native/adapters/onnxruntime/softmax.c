/* The Softmax and LogSoftmax operators, along the last axis. A task is some whole rows. */
#include "node.h"

#define TASK_ELEMENTS 32768

enum { X, Y };

typedef struct attributes {
  float beta;
  es_tensor_attributes of[2];
} attributes;

static const char *read_attributes(const es_source *source, void *into) {
  attributes *a = into;
  const char *failure = es_read_beta(source, &a->beta);
  if (failure || (failure = es_read_tensor_attributes(source, "y", &a->of[Y])) ||
      (failure = es_read_tensor_attributes(source, "x", &a->of[X])))
    return failure;
  return a->of[X].axes.rank || a->of[Y].axes.rank ? "it takes no axes" : NULL;
}

typedef struct job {
  const es_plan *plan;
  es_strided matrices[2];
  size_t rows, task_rows, row_bytes;
} job;

static es_status run_task(const void *shared, size_t task, void *workspace) {
  const job *j = shared;
  const size_t first = task * j->task_rows, left = j->rows - first, offset = first * j->row_bytes;
  return es_run(j->plan, left < j->task_rows ? left : j->task_rows, j->matrices[X].data + offset,
                j->matrices[Y].data + offset, NULL, workspace);
}

static const char *run(es_op op, es_node_call *call) {
  const attributes *a = call->node->attributes;
  job j;
  const es_strided *x = &j.matrices[X];
  const char *failure = es_read_matrices(call, a->of, j.matrices);
  if (failure || !es_elements(&x->shape)) return failure;
  const size_t length = es_size_from_end(&x->shape, 1);
  const es_descriptor descriptor = {.size = sizeof descriptor,
                                    .op = op,
                                    .length = length,
                                    .inner = 1,
                                    .allows_zero_beta = 1,
                                    .beta = a->beta};
  const es_operand operands[] = {
      {.size = sizeof *operands, .role = ES_INPUT, .info = &x->info},
      {.size = sizeof *operands, .role = ES_OUTPUT, .info = &j.matrices[Y].info}};
  es_borrowed_plan borrowed;
  failure = es_failure(es_borrow_plan(&call->node->plans, &descriptor, operands, 2, &borrowed));
  if (failure) return failure;
  j.plan = borrowed.plan;
  j.rows = es_elements(&x->shape) / length;
  j.task_rows = (TASK_ELEMENTS + length - 1) / length;
  j.row_bytes = length * es_stored_size(x->info.type);
  failure =
      es_run_tasks(call, j.plan, run_task, &j, (j.rows + j.task_rows - 1) / j.task_rows, true);
  es_return_plan(&borrowed);
  return failure;
}

static const char *run_softmax(es_node_call *call) { return run(ES_SOFTMAX, call); }

static const char *run_log_softmax(es_node_call *call) { return run(ES_LOG_SOFTMAX, call); }

static const es_port one[] = {{.type = ORT_ANY_TYPE}};

const es_kind es_softmax_kind = {ES_PORTS(one), ES_PORTS(one), sizeof(attributes), read_attributes,
                                 run_softmax};
const es_kind es_log_softmax_kind = {ES_PORTS(one), ES_PORTS(one), sizeof(attributes),
                                     read_attributes, run_log_softmax};
