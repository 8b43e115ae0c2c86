/* The interpreter's tensors, and who writes and reads them while nodes are being claimed. */
#ifndef ES_DELEGATE_GRAPH_H
#define ES_DELEGATE_GRAPH_H

#include "adapters/common/strided.h"
#include "tflite_abi.h"

/* Room for `size` ints, or NULL. */
tfl_ints *es_new_ints(int size);

/* Likewise, filled. */
tfl_ints *es_copy_ints(const tfl_ints *list);

bool es_ints_contain(const tfl_ints *list, int value);

/* Its type is 0 if the library has none like it. */
es_tensor_info es_info_of(const tfl_tensor *tensor);

static inline bool es_holds_steps(const tfl_tensor *t) {
  return t->type == TFL_INT8 || t->type == TFL_UINT8 || t->type == TFL_INT16;
}

/* Whether a stored value means the same in both. */
bool es_are_stored_alike(const tfl_tensor *a, const tfl_tensor *b);

/* False for a negative size, or more than ES_MAX_AXES. */
bool es_shape_of(const tfl_tensor *tensor, es_shape *shape);

/* One element, as a real number. */
float es_decode(const es_tensor_info *info, const void *stored);

typedef struct es_operator {
  int index, code; /* -1 for no node */
  tfl_node *node;
  bool is_plain; /* it has dense inputs that are no variables, and one such output */
  bool is_claimed;
  bool leads_to_product; /* a later product or convolution depends on it */
} es_operator;

typedef struct es_graph {
  tfl_context *context;
  int size;
  es_operator *operators; /* in the order that they run; one more, which is no node, follows */
  int *producers;         /* for each tensor, a position in `operators` */
  int *readers;           /* likewise, of one node that reads it */
  int *reads;             /* for each tensor; being an output of the graph counts as two */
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

/* Whether the tensor is a constant of one element, or the DEQUANTIZE of one. */
bool es_constant_number(const es_graph *graph, int tensor, double *number);

#endif
