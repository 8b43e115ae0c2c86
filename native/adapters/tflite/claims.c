/* Which nodes of a subgraph the delegate takes, and handing them to the interpreter. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "delegate.h"

/* The first kind that can claim a node of that code gets it. */
static const struct anchor {
  int code;
  const char *name;
  const es_kind *kind;
  bool needs_int8;
} anchors[] = {{TFL_SOFTMAX, "SOFTMAX", &es_attention_kind, false},
               {TFL_SOFTMAX, "SOFTMAX", &es_softmax_kind, false},
               {TFL_LOG_SOFTMAX, "LOG_SOFTMAX", &es_softmax_kind, false},
               {TFL_FULLY_CONNECTED, "FULLY_CONNECTED", &es_linear_kind, true},
               {TFL_MEAN, "MEAN", &es_norm_kind, true},
               {TFL_SQUARE, "SQUARE", &es_norm_kind, true},
               {TFL_MUL, "MUL", &es_norm_kind, true}};

typedef struct claims {
  es_graph graph;
  const es_options *options;
  int subgraph;
  es_node *nodes;
  int count;
  tfl_ints *indices;           /* room for every node's */
  tfl_ints **own_inputs;       /* of each node whose inputs are widened, by its position */
  bool has_asked, may_reorder; /* see is_one_partition */
} claims;

static bool is_made_by(const es_members *members, int tensor) {
  for (size_t i = 0; i < members->count; i++)
    if (es_ints_contain(members->list[i]->node->outputs, tensor)) return true;
  return false;
}

/* What the members read of other nodes' results, or NULL if there is no room. */
static tfl_ints *list_outside_inputs(const es_members *members) {
  int room = 0;
  for (size_t i = 0; i < members->count; i++) room += members->list[i]->node->inputs->size;
  tfl_ints *outside = es_new_ints(room);
  if (!outside) return NULL;
  outside->size = 0;
  for (size_t i = 0; i < members->count; i++)
    for (int j = 0; j < members->list[i]->node->inputs->size; j++)
      if (!is_made_by(members, es_input(members->list[i], j)))
        outside->data[outside->size++] = es_input(members->list[i], j);
  return outside;
}

static int count_reads(const es_members *members, int tensor) {
  int reads = 0;
  for (size_t i = 0; i < members->count; i++)
    for (int j = 0; j < members->list[i]->node->inputs->size; j++)
      reads += es_input(members->list[i], j) == tensor;
  return reads;
}

/* The members' results but for those that only they read, or NULL if there is no room. */
static tfl_ints *list_outputs(const es_graph *graph, const es_members *members) {
  tfl_ints *outputs = es_new_ints((int)members->count);
  if (!outputs) return NULL;
  outputs->size = 0;
  for (size_t i = 0; i < members->count; i++) {
    const int tensor = es_output(members->list[i]), reads = count_reads(members, tensor);
    if (!reads || reads < graph->reads[tensor]) outputs->data[outputs->size++] = tensor;
  }
  return outputs;
}

/* The interpreter would put each node into the first partition that has its inputs, which can cut a
 * chain in two. So until the partitions are made, each member also reads what the others take in.
 */
static bool widen_inputs(claims *c, const es_members *members, const tfl_ints *outside) {
  size_t done = 0;
  for (; done < members->count; done++) {
    es_operator *op = members->list[done];
    tfl_ints *own = op->node->inputs, *wide = es_new_ints(own->size + outside->size);
    if (!wide) break;
    memcpy(wide->data, own->data, (size_t)own->size * sizeof(int));
    memcpy(wide->data + own->size, outside->data, (size_t)outside->size * sizeof(int));
    c->own_inputs[op - c->graph.operators] = own;
    op->node->inputs = wide;
  }
  return done == members->count;
}

static void restore_inputs(claims *c, const es_operator *op) {
  tfl_ints **own = &c->own_inputs[op - c->graph.operators];
  if (!*own) return;
  tfl_node *node; /* adding a node moves the others */
  tfl_registration *kernel;
  if (c->graph.context->get_node(c->graph.context, op->index, &node, &kernel)) return;
  free(node->inputs);
  node->inputs = *own;
  *own = NULL;
}

/* Nodes that do not run one after another stay together only if the interpreter may reorder them.
 * Asking takes a pass over the whole graph, so the first answer serves for all chains. */
static bool is_one_partition(claims *c, es_operator *const *members, size_t count) {
  if (c->graph.keeps_nodes_apart) return false;
  if ((size_t)(members[count - 1] - members[0]) == count - 1) return true;
  if (c->has_asked) return c->may_reorder;
  c->indices->size = (int)count;
  for (size_t i = 0; i < count; i++) c->indices->data[i] = members[i]->index;
  tfl_context *context = c->graph.context;
  tfl_delegate_params *partitions;
  int found;
  c->has_asked = true;
  c->may_reorder =
      !context->preview_partitions(context, c->indices, &partitions, &found) && found == 1;
  return c->may_reorder;
}

static const char *keep_together(claims *c, const es_members *members, const tfl_ints *inputs) {
  const char *obstacle = NULL;
  if (!widen_inputs(c, members, inputs))
    obstacle = es_failure(ES_ERROR_MEMORY);
  else if (!is_one_partition(c, members->list, members->count))
    obstacle = "the interpreter would not keep its nodes together";
  for (size_t i = 0; obstacle && i < members->count; i++) restore_inputs(c, members->list[i]);
  return obstacle;
}

static int by_position(const void *a, const void *b) {
  const es_operator *first = *(es_operator *const *)a, *second = *(es_operator *const *)b;
  return (first > second) - (first < second);
}

/* Completes a node that has its kind and its anchor, or says why not. */
static const char *claim(claims *c, es_node *node, es_members *members) {
  if (!(node->state = calloc(1, node->kind->state_size))) return es_failure(ES_ERROR_MEMORY);
  const char *obstacle = node->kind->claim(&c->graph, c->options, members, node->state);
  if (obstacle) return obstacle;
  node->members = (int)members->count;
  qsort(members->list, members->count, sizeof *members->list, by_position);
  if (!(node->inputs = list_outside_inputs(members)) ||
      !(node->outputs = list_outputs(&c->graph, members)))
    return es_failure(ES_ERROR_MEMORY);
  if (members->count > 1 && (obstacle = keep_together(c, members, node->inputs))) return obstacle;
  for (size_t i = 0; i < members->count; i++) members->list[i]->is_claimed = true;
  return NULL;
}

static void consider(claims *c, es_operator *op) {
  es_node *node = &c->nodes[c->count];
  es_decision decision = {.subgraph = c->subgraph};
  es_members members;
  for (const struct anchor *a = anchors; a < anchors + sizeof anchors / sizeof *anchors; a++) {
    if (a->code != op->code || (a->needs_int8 && !c->options->int8)) continue;
    *node = (es_node){.kind = a->kind, .name = a->name, .index = op->index};
    members = (es_members){1, {op}};
    const char *obstacle = claim(c, node, &members);
    if (!obstacle || *obstacle) decision.node = node;
    if (!obstacle) {
      decision.fused = a->kind->remedy ? &members : NULL;
      decision.declined = NULL;
      c->count++;
      break;
    }
    es_release_node(node);
    if (*obstacle)
      *(a->kind == &es_attention_kind ? &decision.not_fused : &decision.declined) = obstacle;
  }
  if (decision.node) es_report(c->options, &decision);
}

/* When tflite-runtime applies its delegates again after a resize, results keep their old owners. It
 * would then refuse partitions that differ from the last ones. */
static void forget_owners(const es_graph *graph) {
  for (const es_operator *op = graph->operators; op->node; op++) {
    if (op->code == TFL_DELEGATE) continue;
    for (int i = 0; i < op->node->outputs->size; i++) {
      const int index = op->node->outputs->data[i];
      if (index >= 0 && es_tensor_at(graph, index)->buffer_handle == TFL_NO_BUFFER_HANDLE)
        graph->context->tensors[index].delegate = NULL;
    }
  }
}

static tfl_status hand_over(claims *c, tfl_delegate *delegate) {
  tfl_context *context = c->graph.context;
  forget_owners(&c->graph);
  c->indices->size = 0;
  for (const es_operator *op = c->graph.operators; op->node; op++)
    if (op->is_claimed) c->indices->data[c->indices->size++] = op->index;
  qsort(c->nodes, (size_t)c->count, sizeof *c->nodes, es_compare_nodes);
  tfl_ints *remaining;
  if (es_replace_nodes(context, c->indices, delegate) ||
      context->get_execution_plan(context, &remaining))
    return TFL_ERROR;
  for (int i = 0; i < remaining->size; i++) {
    tfl_node *node;
    tfl_registration *kernel;
    if (context->get_node(context, remaining->data[i], &node, &kernel)) return TFL_ERROR;
    if (kernel->builtin_code == TFL_DELEGATE && kernel->init == es_partition_kernel.init)
      es_partition_adopt(node, c->nodes, c->count);
  }
  return TFL_OK;
}

tfl_status es_claim_nodes(tfl_context *context, tfl_delegate *delegate) {
  es_delegate *ours = delegate->data;
  claims c = {.options = &ours->options, .subgraph = ours->subgraphs++};
  tfl_status status = TFL_ERROR;
  es_packed *store = atomic_exchange(&ours->store, NULL); /* threads may share a delegate */
  if (es_graph_read(&c.graph, context) && (c.indices = es_new_ints(c.graph.size)) &&
      (c.nodes = calloc((size_t)c.graph.size + 1, sizeof *c.nodes)) &&
      (c.own_inputs = calloc((size_t)c.graph.size + 1, sizeof *c.own_inputs))) {
    c.graph.delegate = delegate, c.graph.store = &store;
    es_log(c.options, "a subgraph of %d nodes", c.graph.size);
    for (es_operator *op = c.graph.operators; op->node; op++)
      if (!op->is_claimed) consider(&c, op);
    status = hand_over(&c, delegate);
    for (const es_operator *op = c.graph.operators; op->node; op++) restore_inputs(&c, op);
  }
  for (int i = 0; i < c.count; i++) es_release_node(&c.nodes[i]);
  es_release_store(atomic_exchange(&ours->store, store));
  free(c.own_inputs);
  free(c.nodes);
  free(c.indices);
  es_graph_release(&c.graph);
  return status;
}
