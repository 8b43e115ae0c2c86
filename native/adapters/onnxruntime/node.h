/* The custom operators for ONNX Runtime; docs/onnx-operators.md defines them. Each kind has a
 * file, and a line in the table of register.c.
 *
 * Where a function returns text, that is what went wrong, or NULL. */
#ifndef ES_ONNXRUNTIME_NODE_H
#define ES_ONNXRUNTIME_NODE_H

#include "adapters/common/plans.h"
#include "adapters/common/strided.h"
#include "ort_abi.h"

#define ES_TOO_MANY_AXES "a tensor has more than 12 axes"
#define ES_RUNTIME_FAILED "ONNX Runtime failed" /* its own status is reported in place of this */

typedef struct es_kind es_kind;

/* Only its plans ever change, so a session's runs may share it. */
typedef struct es_node {
  ort_api *api;
  const char *name;
  const es_kind *kind;
  es_plans plans;
  void *attributes; /* the kind's own struct */
} es_node;

/* Where a node's attributes come from, while it is created. */
typedef struct es_source {
  ort_api *api;
  const ort_node *node;
  int64_t version; /* of the stored format */
} es_source;

typedef struct es_node_call {
  es_node *node;
  ort_context *context;
  ort_status *status; /* the runtime's own first error */
} es_node_call;

/* An input or an output. An output of ORT_ANY_TYPE has the type of the one such input. */
typedef struct es_port {
  int type;
  bool is_optional;
} es_port;

typedef struct es_ports {
  const es_port *list;
  size_t count;
} es_ports;
#define ES_PORTS(array) {array, sizeof array / sizeof *array}

/* What the versions of an operator share. */
struct es_kind {
  es_ports inputs, outputs;
  size_t attributes_size;
  const char *(*read_attributes)(const es_source *source, void *zeroed);
  const char *(*run)(es_node_call *call);
};

extern const es_kind es_attention_kind, es_softmax_kind, es_log_softmax_kind;
extern const es_kind es_layer_norm_kind, es_rms_norm_kind;
extern const es_kind es_linear_kind, es_rotary_kind;

/* ---- attributes.c ---- */

/* These two return whether the node has that attribute, of that type. */
bool es_read_float(const es_source *source, const char *name, float *value);
bool es_read_int(const es_source *source, const char *name, int64_t *value);

/* Returns false if there are more than `room`. An attribute that is missing has none. */
bool es_read_ints(const es_source *source, const char *name, size_t room, int64_t *values,
                  size_t *count);

/* Of a node's ports, up to the last that it uses. */
size_t es_count_inputs(const es_source *source);
size_t es_count_outputs(const es_source *source);

/* The size that the model gives to the last axis of the first input, or 0 if it gives none. */
size_t es_declared_length(const es_source *source);

const char *es_read_beta(const es_source *source, float *beta);

/* A node's attributes for one tensor: NAME_scale, NAME_zero_point and NAME_axes. */
typedef struct es_tensor_attributes {
  float scale;
  int32_t zero_point;
  es_shape axes; /* of rank 0 for no transpose */
} es_tensor_attributes;

const char *es_read_tensor_attributes(const es_source *source, const char *tensor,
                                      es_tensor_attributes *into);

/* ---- tensors.c ---- */

/* With its transpose applied. One that is absent is all zeros. */
const char *es_read_input(es_node_call *call, size_t index, const es_tensor_attributes *attributes,
                          es_strided *t);

/* `shape`, and `t`, are from before the transpose. */
const char *es_make_output(es_node_call *call, size_t index, const es_tensor_attributes *attributes,
                           es_shape shape, es_strided *t);

/* An input while the node is created. It is all zeros unless it is a constant of this very graph.
 */
const char *es_read_constant(const es_source *source, size_t index, es_strided *t);

/* The first input as a matrix of rows. It may have any rank. */
const char *es_read_matrix(es_node_call *call, const es_tensor_attributes *attributes,
                           es_strided *t);

/* Likewise an output, which has the first input's shape but for rows of `length`. */
const char *es_make_matrix(es_node_call *call, size_t index, const es_tensor_attributes *attributes,
                           size_t length, es_strided *t);

/* The first input, and a first output of its shape. */
const char *es_read_matrices(es_node_call *call, const es_tensor_attributes attributes[2],
                             es_strided matrices[2]);

/* ---- rows.c ---- */

/* For a tensor in C order, which must outlive the result. */
es_operand es_operand_of(es_role role, const es_strided *t);

/* Runs an operation on each row of the matrix `x`, which gives the descriptor its sizes. The input
 * and the output have its shape and type, and all rows share any other operand. */
const char *es_run_rows(es_node_call *call, es_descriptor descriptor, const es_strided *x,
                        const es_operand *operands, size_t count);

/* ---- tasks.c ---- */

/* Runs `count` tasks of a plan, on the session's threads if `share` is set. */
typedef es_status es_task(const void *job, size_t task, void *workspace);
const char *es_run_tasks(es_node_call *call, const es_plan *plan, es_task *task, const void *job,
                         size_t count, bool share);

/* The session's threads, for as long as the call lasts. */
es_lent_threads es_threads_of(es_node_call *call);

#endif
