/* The kernel that stands in for a set of claimed nodes, and the counts of what it has done. */
#include <stdatomic.h>
#include <stdlib.h>

#include "delegate.h"

typedef struct partition {
  es_options options; /* a copy, so that the delegate may be destroyed first */
  size_t runs;
  es_inner_tensors inner;
  int size, unmatched; /* of `nodes`, and the interpreter's nodes that none of them stands for */
  es_node nodes[];     /* in the order that they run */
} partition;

/* Word-sized, since 64-bit atomics need another library on older Arm cores. */
static atomic_size_t nodes_taken, nodes_run;

ES_EXPORT uint64_t es_delegate_nodes_taken(void) { return atomic_load(&nodes_taken); }

ES_EXPORT uint64_t es_delegate_nodes_run(void) { return atomic_load(&nodes_run); }

/* It cannot report a failure, so it leaves NULL for `prepare` to find. The nodes come later. */
static void *init(tfl_context *context, const char *buffer, size_t length) {
  (void)context, (void)length;
  const tfl_delegate_params *params = (const tfl_delegate_params *)buffer;
  partition *p = malloc(sizeof *p + (size_t)params->nodes->size * sizeof *p->nodes);
  if (p) *p = (partition){.options = ((const es_delegate *)params->delegate->data)->options};
  return p;
}

int es_compare_nodes(const void *a, const void *b) {
  return es_compare_ints(&((const es_node *)a)->index, &((const es_node *)b)->index);
}

void es_release_node(es_node *node) {
  if (node->state) node->kind->release(node->state);
  free(node->state);
  free(node->inputs), free(node->outputs);
  node->state = node->inputs = node->outputs = NULL;
}

void es_partition_adopt(const tfl_node *kernel, es_node *nodes, int count) {
  partition *p = kernel->user_data;
  const tfl_ints *members = ((const tfl_delegate_params *)kernel->builtin_data)->nodes;
  if (!p || p->size) return;
  p->unmatched = members->size;
  for (int i = 0; i < members->size; i++) {
    const es_node wanted = {.index = members->data[i]};
    es_node *node = bsearch(&wanted, nodes, (size_t)count, sizeof *nodes, es_compare_nodes);
    if (!node) continue;
    p->nodes[p->size++] = *node;
    p->unmatched -= node->members;
    node->state = node->inputs = node->outputs = NULL;
  }
  atomic_fetch_add(&nodes_taken, (size_t)p->size);
}

static void release(tfl_context *context, void *user_data) {
  partition *p = user_data;
  for (int i = 0; p && i < p->size; i++) {
    ES_LOG_NODE(&p->options, &p->nodes[i], "released; runs: %zu", p->runs);
    es_release_node(&p->nodes[i]);
  }
  if (p) es_release_inner_tensors(&p->inner, context);
  free(p);
}

static tfl_status fail(tfl_context *context, const es_node *node, const char *reason) {
  const char *remedy = node->kind->remedy;
  context->report_error(context, "edgesoftmax: node %d: %s%s%s", node->index, reason,
                        remedy ? "; " : "", remedy ? remedy : "");
  return TFL_ERROR;
}

/* Runs again after each resize, and during invoke when an input is a dynamic tensor. */
static tfl_status prepare(tfl_context *context, tfl_node *kernel) {
  partition *p = kernel->user_data;
  if (p && p->unmatched) { /* only where the interpreter is told not to reorder nodes */
    context->report_error(
        context, "edgesoftmax: the interpreter cut a chain in two; set the option fuse=false");
    return TFL_ERROR;
  }
  for (int i = 0; p && i < p->size; i++) {
    const char *reason = p->nodes[i].kind->prepare(&p->nodes[i], context, &p->options);
    if (reason) return fail(context, &p->nodes[i], reason);
  }
  if (p && es_place_inner_tensors(&p->inner, context, kernel, p->nodes, p->size)) return TFL_OK;
  context->report_error(context, "edgesoftmax: out of memory");
  return TFL_ERROR;
}

static tfl_status invoke(tfl_context *context, tfl_node *kernel) {
  partition *p = kernel->user_data;
  const es_node *node = p->nodes;
  const char *reason = NULL;
  es_lend_inner_memory(&p->inner, context);
  while (node < p->nodes + p->size && !(reason = node->kind->run(node, context))) node++;
  es_take_back_inner_memory(&p->inner, context);
  if (reason) return fail(context, node, reason);
  p->runs++;
  atomic_fetch_add_explicit(&nodes_run, (size_t)p->size, memory_order_relaxed);
  return TFL_OK;
}

const tfl_registration es_partition_kernel = {.init = init,
                                              .free = release,
                                              .prepare = prepare,
                                              .invoke = invoke,
                                              .builtin_code = TFL_DELEGATE,
                                              .custom_name = "edgesoftmax",
                                              .version = 1};
