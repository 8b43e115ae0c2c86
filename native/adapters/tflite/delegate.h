/* The parts of the delegate. claims.c chooses nodes; the interpreter joins adjacent ones into
 * partitions, and partition.c runs each of those as a list of softmaxes and attentions.
 *
 * Where a function returns text, that is what went wrong, or NULL. */
#ifndef ES_DELEGATE_DELEGATE_H
#define ES_DELEGATE_DELEGATE_H

#include "adapters/common/chain.h"
#include "adapters/common/export.h"
#include "graph.h"

/* ---- options.c ---- */

typedef struct es_options {
  es_mode mode;
  int32_t threads; /* 0 for as many as the interpreter has */
  bool verbose, skip_float, fuse, all_nodes;
  char log[1024]; /* a file's name, or empty */
} es_options;

#define ES_OPTIONS_MAX_THREADS 256

/* Sets one option, or writes to `message` why it cannot. */
bool es_options_set(es_options *options, const char *key, const char *value, char *message,
                    size_t message_size);

/* A line, if the options ask for it. edgesoftmax/tflite/decisions.py reads those of claims.c. */
#define ES_LINE_BYTES 1024
void es_log(const es_options *options, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#define ES_LOG_NODE(options, node, format, ...)                                                    \
  es_log(options, "node %d %s: " format, (node)->index,                                            \
         (node)->descriptor.op == ES_SOFTMAX ? "SOFTMAX" : "LOG_SOFTMAX", __VA_ARGS__)

/* ---- softmax_node.c ---- */

/* One SOFTMAX or LOG_SOFTMAX, alone or with the chain around it. */
typedef struct es_node {
  int index, input, output; /* in the interpreter's lists; the output may be a chain's */
  int members;              /* how many of the interpreter's nodes it stands for */
  es_descriptor descriptor;
  struct es_fusion *fusion; /* on the heap, or NULL for a softmax alone, which has the rest */
  es_plan *plan;
  void *workspace;
  size_t rows, input_bytes, output_bytes;
} es_node;

/* Fills `node` from the graph, or says why the interpreter should keep it. */
const char *es_softmax_read(es_node *node, tfl_context *context, int index,
                            const es_options *options);

/* Sizes the output and plans for the input's present shape. */
const char *es_softmax_prepare(es_node *node, tfl_context *context);

const char *es_softmax_run(const es_node *node, const tfl_context *context);

void es_softmax_release(es_node *node);

/* ---- attention_node.c ---- */

/* Whether attention takes the chain's types and present shapes and, if it `must_gain`, should. */
const char *es_attention_check(const struct es_fusion *fusion, const tfl_context *context,
                               bool must_gain);

const char *es_attention_prepare(const es_node *node, tfl_context *context,
                                 const es_options *options);

const char *es_attention_run(const es_node *node, const tfl_context *context);

/* ---- claims.c ---- */

/* The interpreter calls this once for each subgraph. The delegate's `data` is the es_options. */
tfl_status es_claim_nodes(tfl_context *context, tfl_delegate *delegate);

/* ---- partition.c ---- */

extern const tfl_registration es_partition_kernel;

/* Orders two es_nodes by their index. */
int es_compare_nodes(const void *a, const void *b);

/* Moves into a new kernel those of `nodes` that it stands for. They are in that order. */
void es_partition_adopt(const tfl_node *kernel, es_node *nodes, int count);

/* ---- replace_nodes.c ---- */

/* Has the interpreter put es_partition_kernel in the place of `nodes`. */
tfl_status es_replace_nodes(tfl_context *context, const tfl_ints *nodes, tfl_delegate *delegate);

#endif
