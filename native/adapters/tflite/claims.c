/* Which nodes of a subgraph the delegate takes, and handing them to the interpreter. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "delegate.h"
#include "fusion.h"

#define MAX_MEMBERS (ES_PATHS * ES_MAX_STEPS + 2)

typedef struct claims {
  es_graph graph;
  const es_options *options;
  es_node *nodes;
  int count;
  tfl_ints *indices;           /* room for every node's */
  tfl_ints **own_inputs;       /* of each node whose inputs are widened, by its position */
  bool has_asked, may_reorder; /* see is_one_partition */
} claims;

static int by_position(const void *a, const void *b) {
  const es_operator *first = *(es_operator *const *)a, *second = *(es_operator *const *)b;
  return (first > second) - (first < second);
}

/* In the order that they run. */
static size_t list_members(const es_fusion *fusion, es_operator *members[MAX_MEMBERS]) {
  size_t count = 0;
  for (size_t i = 0; i < 2; i++) members[count++] = fusion->products[i];
  for (const es_path *path = fusion->paths; path < fusion->paths + ES_PATHS; path++)
    for (size_t i = 0; i < path->size; i++) members[count++] = path->steps[i].op;
  qsort(members, count, sizeof *members, by_position);
  return count;
}

/* The interpreter would put each node into the first partition that has its inputs, which can cut a
 * chain in two. So until the partitions are made, each member also reads what the others take in.
 */
static bool widen_inputs(claims *c, es_operator **members, size_t count) {
  int outside[3 * MAX_MEMBERS], size = 0;
  for (size_t i = 0; i < count; i++)
    for (int j = 0; j < members[i]->node->inputs->size && j < 3; j++) {
      size_t producer = 0;
      while (producer < count && es_output(members[producer]) != es_input(members[i], j))
        producer++;
      if (producer == count) outside[size++] = es_input(members[i], j);
    }
  for (size_t i = 0; i < count; i++) {
    tfl_ints *own = members[i]->node->inputs, *wide = es_new_ints(own->size + size);
    if (!wide) return false;
    memcpy(wide->data, own->data, (size_t)own->size * sizeof(int));
    memcpy(wide->data + own->size, outside, (size_t)size * sizeof(int));
    c->own_inputs[members[i] - c->graph.operators] = own;
    members[i]->node->inputs = wide;
  }
  return true;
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
static bool is_one_partition(claims *c, es_operator **members, size_t count) {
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

static bool has_integers(const es_graph *graph, const es_fusion *fusion, es_operator **members,
                         size_t count) {
  for (size_t i = 0; i < 2; i++)
    if (es_holds_steps(es_tensor_at(graph, es_input(fusion->products[i], 1)))) return true;
  for (size_t i = 0; i < count; i++)
    if (es_holds_steps(es_tensor_at(graph, es_output(members[i]))) ||
        es_holds_steps(es_tensor_at(graph, es_input(members[i], 0))))
      return true;
  return false;
}

static void log_members(const claims *c, const es_node *node, es_operator **members, size_t count) {
  char list[ES_LINE_BYTES - 100];
  size_t used = 0;
  for (size_t i = 0; i < count && used < sizeof list; i++)
    used += (size_t)snprintf(list + used, sizeof list - used, " %d", members[i]->index);
  ES_LOG_NODE(c->options, node, "fused: nodes%s", list);
}

/* Says why not, unless it succeeds or the softmax is no part of anything like a chain. */
static const char *fuse(claims *c, es_operator *softmax, es_node *node) {
  es_fusion fusion;
  bool is_near;
  const char *obstacle = es_find_fusion(&c->graph, softmax, &fusion, &is_near);
  if (obstacle) return is_near ? obstacle : NULL;
  es_operator *members[MAX_MEMBERS];
  const size_t count = list_members(&fusion, members);
  if (!c->options->fuse) return "the option fuse is off";
  if (c->options->mode == ES_MODE_TFLITE && has_integers(&c->graph, &fusion, members, count))
    return "mode=tflite keeps the integers of every node";
  if ((obstacle = es_attention_check(&fusion, c->graph.context, !c->options->all_nodes)))
    return obstacle;

  if (!widen_inputs(c, members, count))
    obstacle = es_failure(ES_ERROR_MEMORY);
  else if (!is_one_partition(c, members, count))
    obstacle = "the interpreter would not keep its nodes together";
  else if (!(node->fusion = malloc(sizeof fusion)))
    obstacle = es_failure(ES_ERROR_MEMORY);
  for (size_t i = 0; i < count; i++)
    if (obstacle)
      restore_inputs(c, members[i]);
    else
      members[i]->is_claimed = true;
  if (obstacle) return obstacle;
  *node->fusion = fusion;
  node->members = (int)count;
  node->output = fusion.paths[ES_RESULT].tensor;
  log_members(c, node, members, count);
  return NULL;
}

/* XNNPACK takes a float softmax whose beta is 1, and runs it in place. Taking it from between other
 * nodes would cut XNNPACK's partition in two, and store both of its tensors. */
static bool would_cut_xnnpack(const claims *c, const es_operator *softmax, const es_node *node) {
  const tfl_context *context = c->graph.context;
  const es_operator *before = es_producer(&c->graph, node->input);
  const int type = context->tensors[node->input].type;
  return (type == TFL_FLOAT32 || type == TFL_FLOAT16) && softmax->code == TFL_SOFTMAX &&
         node->descriptor.beta == 1 && before->node && !before->is_claimed &&
         softmax->leads_to_product;
}

static void consider(claims *c, es_operator *op) {
  es_node *node = &c->nodes[c->count];
  const char *reason = es_softmax_read(node, c->graph.context, op->index, c->options);
  const char *obstacle = !reason && op->code == TFL_SOFTMAX ? fuse(c, op, node) : NULL;
  if (obstacle) ES_LOG_NODE(c->options, node, "not fused: %s", obstacle);
  if (!reason && !node->fusion && !c->options->all_nodes && would_cut_xnnpack(c, op, node))
    reason = "XNNPACK runs it in the middle of a partition, and cutting that would cost more than "
             "it gains";
  if (reason) {
    ES_LOG_NODE(c->options, node, "declined: %s", reason);
    return;
  }
  ES_LOG_NODE(c->options, node, "%s", "taken");
  op->is_claimed = true;
  c->count++;
}

static tfl_status hand_over(claims *c, tfl_delegate *delegate) {
  tfl_context *context = c->graph.context;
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
  claims c = {.options = delegate->data};
  tfl_status status = TFL_ERROR;
  if (es_graph_read(&c.graph, context) && (c.indices = es_new_ints(c.graph.size)) &&
      (c.nodes = calloc((size_t)c.graph.size + 1, sizeof *c.nodes)) &&
      (c.own_inputs = calloc((size_t)c.graph.size + 1, sizeof *c.own_inputs))) {
    es_log(c.options, "a subgraph of %d nodes", c.graph.size);
    for (es_operator *op = c.graph.operators; op->node; op++)
      if (op->code == TFL_SOFTMAX || op->code == TFL_LOG_SOFTMAX) consider(&c, op);
    status = hand_over(&c, delegate);
    for (const es_operator *op = c.graph.operators; op->node; op++) restore_inputs(&c, op);
  }
  for (int i = 0; i < c.count; i++) free(c.nodes[i].fusion); /* unless a partition has it */
  free(c.own_inputs);
  free(c.nodes);
  free(c.indices);
  es_graph_release(&c.graph);
  return status;
}
