/* The custom operators for ONNX Runtime; docs/onnx-runtime.md defines them. register.c gives them
 * to a session, and host.c reads and writes its tensors.
 *
 * Where a function returns text, that is what went wrong, or NULL. */
#ifndef ES_ONNXRUNTIME_OPERATORS_H
#define ES_ONNXRUNTIME_OPERATORS_H

#include "adapters/common/chain.h"
#include "ort_abi.h"

#define ES_MAX_INPUTS 5

typedef struct es_node_call es_node_call;

/* A node's attributes for one tensor. */
typedef struct es_tensor_attributes {
  float scale;
  int32_t zero_point;
  es_shape axes; /* of rank 0 for no transpose */
} es_tensor_attributes;

/* It never changes, so a session's runs may share it. */
typedef struct es_node {
  ort_api *api;
  const struct es_operator *of;
  float beta;
  es_chain_rules rules; /* zeros in version 1, which has none */
  es_tensor_attributes inputs[ES_MAX_INPUTS], output;
} es_node;

struct es_node_call {
  const es_node *node;
  ort_context *context;
  ort_status *status; /* the runtime's own first error */
};

/* What the versions of an operator share. */
typedef struct es_kind {
  es_op op;
  size_t required, inputs;
  const char *input_names[ES_MAX_INPUTS];
  int input_types[ES_MAX_INPUTS], output_type;
  const char *(*run)(es_node_call *call);
} es_kind;

typedef struct es_operator {
  ort_operator host; /* first, so that the runtime's pointer leads to the rest */
  const char *name;
  int64_t version; /* of the stored format */
  const es_kind *kind;
} es_operator;

/* ---- host.c ---- */

const char *es_read_attributes(es_node *node, const ort_node *source);

/* With its transpose applied. One that is absent is all zeros. */
const char *es_read_input(es_node_call *call, size_t index, es_strided *t);

/* `shape`, and `t`, are from before the transpose. */
const char *es_make_output(es_node_call *call, es_shape shape, es_strided *t);

/* The first input, and an output of its shape, each as a matrix of rows. They may have any rank. */
const char *es_read_rows(es_node_call *call, es_strided *x, es_strided *y);

/* Runs `count` tasks of a plan, on the session's threads if `share` is set. */
typedef es_status es_task(const void *job, size_t task, void *workspace);
const char *es_run_tasks(es_node_call *call, const es_plan *plan, es_task *task, const void *job,
                         size_t count, bool share);

/* ---- attention.c and softmax.c ---- */

const char *es_run_attention_node(es_node_call *call);
const char *es_run_softmax_node(es_node_call *call);

#endif
