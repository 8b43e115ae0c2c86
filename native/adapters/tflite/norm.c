/* A written-out layer norm or RMS norm as a node. */
#include <stdlib.h>

#include "constants.h"
#include "delegate.h"
#include "norm_terms.h"

/* A smaller norm is worth taking only where that spares a return to XNNPACK. */
#define LEAST_ELEMENTS 16384

_Static_assert(ES_MAX_TERMS <= ES_MAX_MEMBERS, "a norm may have more nodes");

typedef struct result {
  const es_term *term;
  float *parameters; /* the factors, and then the bias */
  es_plan *plan;
} result;

typedef struct norm {
  es_found_norm found;
  size_t count, rows;
  result results[ES_MAX_TERMS];
} norm;

static size_t list_operands(const norm *node, const result *r, const tfl_context *context,
                            es_operand operands[4]) {
  size_t count = 0;
  operands[count++] = es_float_operand(ES_INPUT, context->tensors[node->found.terms->tensor].data);
  operands[count++] = es_float_operand(ES_OUTPUT, context->tensors[r->term->tensor].data);
  if (r->term->factors != ES_NO_TENSOR)
    operands[count++] = es_float_operand(ES_FACTORS, r->parameters);
  if (r->term->bias != ES_NO_TENSOR)
    operands[count++] = es_float_operand(ES_BIAS, r->parameters + node->found.length);
  return count;
}

static es_status plan_result(const tfl_context *context, const es_options *options,
                             const norm *node, result *r) {
  const size_t length = node->found.length;
  if (!(r->parameters = calloc(length, 2 * sizeof *r->parameters))) return ES_ERROR_MEMORY;
  for (size_t i = 0; i < length; i++) {
    r->parameters[i] = es_row_entry(context, r->term->factors, i, 1);
    r->parameters[length + i] = es_row_entry(context, r->term->bias, i, 0);
  }
  const es_descriptor descriptor = {.size = sizeof descriptor,
                                    .op = es_norm_of(r->term),
                                    .length = length,
                                    .inner = 1,
                                    .threads = es_thread_count(context, options),
                                    .epsilon = r->term->epsilon};
  es_operand operands[4];
  const size_t count = list_operands(node, r, context, operands);
  return es_create_operands(&descriptor, operands, count, NULL, 0, &r->plan);
}

static const char *claim(const es_graph *graph, const es_options *options, es_members *members,
                         void *state) {
  norm *node = state;
  const es_term *terms = node->found.terms;
  if (!es_find_norm(graph, members->list[0], &node->found)) return ES_NO_MATCH;
  if (!options->all_nodes && !es_producer(graph, terms->tensor)->is_claimed &&
      es_tensor_at(graph, terms->tensor)->bytes < LEAST_ELEMENTS * sizeof(float))
    return "it is too small to gain, and the interpreter computes its input";
  members->count = 0;
  for (const es_term *t = terms + 1; t < terms + node->found.size; t++) {
    if (t->is_needed) members->list[members->count++] = t->step.op;
    if (!t->is_result) continue;
    result *r = &node->results[node->count++];
    r->term = t;
    const es_status status = plan_result(graph->context, options, node, r);
    if (status) return es_failure(status);
  }
  return NULL;
}

static const char *prepare(const es_node *claimed, tfl_context *context,
                           const es_options *options) {
  norm *node = claimed->state;
  es_shape shapes[ES_MAX_TERMS];
  if (!es_lay_out_norm(&node->found, context, shapes))
    return "at this size its nodes are no norm along the last axis";
  node->rows = es_elements(shapes) / node->found.length;
  for (const result *r = node->results; r < node->results + node->count; r++) {
    const char *failure = es_resize(context, r->term->tensor, &shapes[r->term - node->found.terms]);
    if (failure) return failure;
    ES_LOG_NODE(options, claimed, "%zu x %zu on %s, threads: %d", node->rows, node->found.length,
                es_kernel_name(r->plan), (int)es_thread_count(context, options));
  }
  return NULL;
}

static const char *run(const es_node *claimed, const tfl_context *context) {
  const norm *node = claimed->state;
  es_status status = ES_OK;
  for (const result *r = node->results; !status && r < node->results + node->count; r++) {
    es_operand operands[4];
    const size_t count = list_operands(node, r, context, operands),
                 bytes = es_workspace_size(r->plan);
    void *workspace = bytes ? malloc(bytes) : NULL;
    status = workspace || !bytes ? es_run_operands(r->plan, node->rows, operands, count, workspace)
                                 : ES_ERROR_MEMORY;
    free(workspace);
  }
  return es_failure(status);
}

static void release(void *state) {
  norm *node = state;
  for (result *r = node->results; r < node->results + node->count; r++)
    es_destroy(r->plan), free(r->parameters);
}

const es_kind es_norm_kind = {.remedy =
                                  "the delegate's option int8=false leaves this norm as it is",
                              .state_size = sizeof(norm),
                              .claim = claim,
                              .prepare = prepare,
                              .run = run,
                              .release = release};
