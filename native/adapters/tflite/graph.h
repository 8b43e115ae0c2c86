/* The interpreter's tensors, and who writes and reads them while nodes are being claimed. */
#ifndef ES_DELEGATE_GRAPH_H
#define ES_DELEGATE_GRAPH_H

#include "adapters/common/strided.h"
#include "tflite_abi.h"

#define ES_NO_TENSOR (-1)

/* Room for `size` ints, or NULL. */
tfl_ints *es_new_ints(int size);

/* Likewise, filled. */
tfl_ints *es_copy_ints(const tfl_ints *list);

bool es_ints_contain(const tfl_ints *list, int value);

/* For qsort and bsearch, on ints or on structs that start with one. */
int es_compare_ints(const void *a, const void *b);

extern const es_tensor_info es_floats;

static inline es_operand es_float_operand(es_role role, const void *data) {
  return (es_operand){.size = sizeof(es_operand), .role = role, .info = &es_floats, .data = data};
}

/* Its type is 0 if the library has none like it. */
es_tensor_info es_info_of(const tfl_tensor *tensor);

static inline bool es_holds_steps(const tfl_tensor *t) {
  return t->type == TFL_INT8 || t->type == TFL_UINT8 || t->type == TFL_INT16;
}

static inline bool es_is_real(const tfl_tensor *t) {
  return es_holds_steps(t) ? t->scale > 0 : es_info_of(t).type != 0;
}

/* Whether that of any channel is not 0. */
bool es_has_zero_point(const tfl_tensor *t);

/* Whether a stored value means the same in both. */
bool es_are_stored_alike(const tfl_tensor *a, const tfl_tensor *b);

/* False for a negative size, or more than ES_MAX_AXES. */
bool es_shape_of(const tfl_tensor *tensor, es_shape *shape);

/* Whether the model says that the size along this axis may change. */
bool es_may_vary(const tfl_tensor *t, int axis);

/* Whether another size of `other`, along any but its `spared` last axes, could stretch `t`. */
bool es_may_stretch(const tfl_tensor *other, const tfl_tensor *t, int spared);

/* Returns what went wrong, or NULL. */
const char *es_resize(tfl_context *context, int tensor, const es_shape *shape);

/* One element, as a real number. */
float es_decode(const es_tensor_info *info, const void *stored);

typedef struct es_operator {
  int index, code; /* -1 for no node */
  tfl_node *node;
  /* It has dense inputs that are no variables, and one such output. The bias of a FULLY_CONNECTED
   * may be ES_NO_TENSOR. */
  bool is_plain;
  bool is_claimed;
  bool leads_to_product; /* a later product or convolution depends on it */
} es_operator;

typedef struct es_graph {
  tfl_context *context;
  const tfl_delegate *delegate; /* ours */
  int size;
  es_operator *operators;   /* in the order that they run; one more, which is no node, follows */
  int *producers;           /* for each tensor, a position in `operators` */
  int *readers;             /* likewise, of one node that reads it */
  int *reads;               /* for each tensor; being an output of the graph counts as two */
  bool keeps_nodes_apart;   /* the interpreter makes a partition of each, for a debugger */
  struct es_packed **store; /* the delegate's packed weights */
} es_graph;

bool es_graph_read(es_graph *graph, tfl_context *context);

void es_graph_release(es_graph *graph);

static inline es_operator *es_producer(const es_graph *graph, int tensor) {
  return &graph->operators[graph->producers[tensor]];
}

static inline es_operator *es_reader(const es_graph *graph, int tensor) {
  return &graph->operators[graph->readers[tensor]];
}

static inline const tfl_tensor *es_tensor_at(const es_graph *graph, int index) {
  return &graph->context->tensors[index];
}

/* For a plain node. */
static inline int es_input(const es_operator *op, int position) {
  return op->node->inputs->data[position];
}
static inline int es_output(const es_operator *op) { return op->node->outputs->data[0]; }

/* Whether it is plain, is not claimed, and takes its first input in float32 to float32. */
bool es_is_float_node(const es_graph *graph, const es_operator *op);

/* That which an ADD, a SUB, a MUL or a DIV applies to its result. It is 0 for other nodes. */
int es_activation_of(const es_operator *op);

#endif
