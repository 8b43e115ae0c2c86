/* The Softmax and LogSoftmax operators, along the last axis. */
#include "node.h"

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

static const char *run(es_op op, es_node_call *call) {
  const attributes *a = call->node->attributes;
  es_strided matrices[2];
  const char *failure = es_read_matrices(call, a->of, matrices);
  if (failure) return failure;
  const es_operand operands[] = {es_operand_of(ES_INPUT, &matrices[X]),
                                 es_operand_of(ES_OUTPUT, &matrices[Y])};
  const es_descriptor descriptor = {.op = op, .allows_zero_beta = 1, .beta = a->beta};
  return es_run_rows(call, descriptor, &matrices[X], operands, 2);
}

static const char *run_softmax(es_node_call *call) { return run(ES_SOFTMAX, call); }

static const char *run_log_softmax(es_node_call *call) { return run(ES_LOG_SOFTMAX, call); }

static const es_port one[] = {{.type = ORT_ANY_TYPE}};

const es_kind es_softmax_kind = {ES_PORTS(one), ES_PORTS(one), sizeof(attributes), read_attributes,
                                 run_softmax};
const es_kind es_log_softmax_kind = {ES_PORTS(one), ES_PORTS(one), sizeof(attributes),
                                     read_attributes, run_log_softmax};
