/* The parts of the delegate. claims.c offers each node to a table of kinds, each of which has a
 * file. The interpreter joins adjacent claims into partitions, and partition.c runs those.
 *
 * Where a function returns text, that is what went wrong, or NULL. */
#ifndef ES_DELEGATE_DELEGATE_H
#define ES_DELEGATE_DELEGATE_H

#include "adapters/common/export.h"
#include "adapters/common/plans.h"
#include "graph.h"
#include "weights.h"

/* ---- options.c ---- */

#define ES_NAME_BYTES 1024

typedef struct es_options {
  es_mode mode;
  int32_t threads; /* 0 for as many as the interpreter has */
  bool verbose, skip_float, fuse, all_nodes, int8;
  char log[ES_NAME_BYTES], decisions[ES_NAME_BYTES]; /* a file's name each, or empty */
} es_options;

#define ES_OPTIONS_MAX_THREADS 256

/* Sets one option, or writes to `message` why it cannot. */
bool es_options_set(es_options *options, const char *key, const char *value, char *message,
                    size_t message_size);

/* Why these options cannot be combined, or NULL. */
const char *es_options_clash(const es_options *options);

/* How many threads a node may use. */
int32_t es_thread_count(const tfl_context *context, const es_options *options);

/* ---- the kinds of node ---- */

#define ES_MAX_MEMBERS 64

typedef struct es_kind es_kind;

/* What we run in the place of one or more of the interpreter's nodes: its members. */
typedef struct es_node {
  const es_kind *kind;
  const char *name; /* these two are of the member that it was found by: its anchor */
  int index;
  int members;
  tfl_ints *inputs, *outputs; /* on the heap, as is `state` */
  void *state;                /* the kind's own */
} es_node;

typedef struct es_members {
  size_t count;
  es_operator *list[ES_MAX_MEMBERS];
} es_members;

/* From `claim`: nothing here is like this kind, so no reason is worth giving. */
#define ES_NO_MATCH ""

struct es_kind {
  const char *remedy; /* for a failure; NULL unless it takes other nodes with its anchor */
  size_t state_size;
  /* Fills `members`, which comes with the anchor alone, and the state; or says why not. */
  const char *(*claim)(const es_graph *graph, const es_options *options, es_members *members,
                       void *zeroed_state);
  /* Sizes the outputs and plans, for the inputs' present shapes. */
  const char *(*prepare)(const es_node *node, tfl_context *context, const es_options *options);
  const char *(*run)(const es_node *node, const tfl_context *context);
  /* Frees what the state points to. */
  void (*release)(void *state);
};

extern const es_kind es_attention_kind, es_linear_kind, es_norm_kind, es_softmax_kind;

/* Why we would not run a SOFTMAX or a LOG_SOFTMAX at all, alone or in a chain. */
const char *es_softmax_obstacle(const es_graph *graph, const es_options *options,
                                const es_operator *softmax);

/* ---- reports.c ---- */

/* A line for people, if the options ask for it. */
void es_log(const es_options *options, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#define ES_LOG_NODE(options, node, format, ...)                                                    \
  es_log(options, "node %d %s: " format, (node)->index, (node)->name, __VA_ARGS__)

/* What became of an anchor. */
typedef struct es_decision {
  int subgraph; /* counted as the interpreter offers them */
  const es_node *node;
  const es_members *fused;          /* or NULL */
  const char *not_fused, *declined; /* reasons, or NULL */
} es_decision;

/* To the log, and as a line of JSON to the file of the option `decisions`. */
void es_report(const es_options *options, const es_decision *decision);

/* ---- claims.c ---- */

/* The `data` of a tfl_delegate. */
typedef struct es_delegate {
  es_options options;
  _Atomic int subgraphs; /* that it has been offered */
  es_packed *_Atomic store;
} es_delegate;

/* The interpreter calls this once for each subgraph. */
tfl_status es_claim_nodes(tfl_context *context, tfl_delegate *delegate);

/* ---- partition.c ---- */

extern const tfl_registration es_partition_kernel;

/* Orders two es_nodes by their index. */
int es_compare_nodes(const void *a, const void *b);

/* Frees what a node holds, unless a kernel has adopted it. */
void es_release_node(es_node *node);

/* Moves into a new kernel those of `nodes` that it stands for. They are in that order. */
void es_partition_adopt(const tfl_node *kernel, es_node *nodes, int count);

/* ---- inner_tensors.c ---- */

typedef struct es_inner_tensor es_inner_tensor;

/* Start it as zeros. */
typedef struct es_inner_tensors {
  size_t count;
  es_inner_tensor *list;
  int temporary; /* the tensor that holds them, or 0 */
} es_inner_tensors;

/* For a kernel's nodes, once they have sized their outputs. False if there is no room. */
bool es_place_inner_tensors(es_inner_tensors *inner, tfl_context *context, tfl_node *kernel,
                            const es_node *nodes, int count);

/* The tensors have their data between these two. */
void es_lend_inner_memory(const es_inner_tensors *inner, tfl_context *context);
void es_take_back_inner_memory(const es_inner_tensors *inner, tfl_context *context);

void es_release_inner_tensors(es_inner_tensors *inner, tfl_context *context);

/* ---- replace_nodes.c ---- */

/* Has the interpreter put es_partition_kernel in the place of `nodes`. */
tfl_status es_replace_nodes(tfl_context *context, const tfl_ints *nodes, tfl_delegate *delegate);

#endif
