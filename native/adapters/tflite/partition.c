/* The kernel that stands in for a set of claimed nodes, and the counts of what it has done. */
#include <stdatomic.h>
#include <stdlib.h>

#include "delegate.h"

typedef struct partition {
  es_options options; /* a copy, so that the delegate may be destroyed first */
  size_t runs;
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

static int compare_ints(const void *a, const void *b) {
  return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

int es_compare_nodes(const void *a, const void *b) {
  return compare_ints(&((const es_node *)a)->index, &((const es_node *)b)->index);
}

void es_release_node(es_node *node) {
  if (node->state) node->kind->release(node->state);
  free(node->state);
  free(node->outputs);
  node->state = node->outputs = NULL;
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
    node->state = node->outputs = NULL;
  }
  atomic_fetch_add(&nodes_taken, (size_t)p->size);
}

static void release(tfl_context *context, void *user_data) {
  (void)context;
  partition *p = user_data;
  for (int i = 0; p && i < p->size; i++) {
    ES_LOG_NODE(&p->options, &p->nodes[i], "released; runs: %zu", p->runs);
    es_release_node(&p->nodes[i]);
  }
  free(p);
}

/* A result that stays inside the partition gets no memory unless it is listed as a temporary. */
static bool list_temporaries(const partition *p, tfl_node *kernel) {
  const size_t count = (size_t)kernel->outputs->size;
  int room = 0;
  for (int i = 0; i < p->size; i++) room += p->nodes[i].outputs->size;
  tfl_ints *inner = es_new_ints(room), *outputs = es_copy_ints(kernel->outputs);
  if (!inner || !outputs) return free(inner), free(outputs), false;
  qsort(outputs->data, count, sizeof(int), compare_ints);
  inner->size = 0;
  for (const es_node *node = p->nodes; node < p->nodes + p->size; node++)
    for (int i = 0; i < node->outputs->size; i++)
      if (!bsearch(&node->outputs->data[i], outputs->data, count, sizeof(int), compare_ints))
        inner->data[inner->size++] = node->outputs->data[i];
  free(outputs);
  free(kernel->temporaries);
  kernel->temporaries = inner;
  return true;
}

static tfl_status fail(tfl_context *context, const es_node *node, const char *reason) {
  context->report_error(
      context, "edgesoftmax: node %d: %s%s", node->index, reason,
      node->kind->fuses ? "; the delegate's option fuse=false leaves this chain as it is" : "");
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
  if (!p || !list_temporaries(p, kernel)) {
    context->report_error(context, "edgesoftmax: out of memory");
    return TFL_ERROR;
  }
  for (es_node *node = p->nodes; node < p->nodes + p->size; node++) {
    const char *reason = node->kind->prepare(node, context, &p->options);
    if (reason) return fail(context, node, reason);
  }
  return TFL_OK;
}

static tfl_status invoke(tfl_context *context, tfl_node *kernel) {
  partition *p = kernel->user_data;
  for (const es_node *node = p->nodes; node < p->nodes + p->size; node++) {
    const char *reason = node->kind->run(node, context);
    if (reason) return fail(context, node, reason);
  }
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
