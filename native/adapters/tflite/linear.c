/* One to four FULLY_CONNECTED on the same input as a node, which rounds that input once. */
#include <stdlib.h>

#include "constants.h"
#include "delegate.h"
#include "layer.h"

/* Ours rounds each row, and cuts XNNPACK's partition. A smaller layer does not win that back. */
#define LEAST_WEIGHTS 16384
#define LEAST_INPUTS 32
#define LEAST_OUTPUTS 64
/* For one row, XNNPACK is as quick as we are with weights that are bytes already. */
#define LEAST_BYTES_FOR_ONE_ROW 131072

_Static_assert(ES_MAX_JOINED_LAYERS *(ES_MAX_LAYER_STEPS + 2) <= ES_MAX_MEMBERS,
               "it may have more nodes");

typedef struct layer {
  es_found_layer found;
  es_packed *packed;
  float *bias;
  es_plan *plan;
  es_shape sum;
} layer;

typedef struct linear {
  size_t count, rows;
  layer layers[ES_MAX_JOINED_LAYERS];
} linear;

enum { INPUT, OUTPUT, BIAS, RESIDUAL, WEIGHTS, MOST_OPERANDS };

static size_t list_operands(const layer *l, const tfl_context *context, es_operand *operands) {
  const tfl_tensor *tensors = context->tensors;
  operands[INPUT] = es_float_operand(ES_INPUT, tensors[l->found.x].data);
  operands[OUTPUT] = es_float_operand(ES_OUTPUT, tensors[l->found.result].data);
  operands[BIAS] = es_float_operand(ES_BIAS, l->bias);
  if (l->found.residual == ES_NO_TENSOR) return RESIDUAL;
  operands[RESIDUAL] = es_float_operand(ES_RESIDUAL, tensors[l->found.residual].data);
  return RESIDUAL + 1;
}

static void release_layer(layer *l) {
  es_destroy(l->plan);
  free(l->bias);
  es_release_packed(l->packed);
  *l = (layer){0};
}

static bool is_small(const es_graph *graph, const es_found_layer *f) {
  const tfl_tensor *x = es_tensor_at(graph, f->x);
  const size_t weights = f->inputs * f->outputs;
  if (f->inputs < LEAST_INPUTS || f->outputs < LEAST_OUTPUTS || weights < LEAST_WEIGHTS)
    return true;
  const bool has_one_row = x->bytes == f->inputs * sizeof(float) &&
                           !(x->dims->size > 2 && es_may_vary(x, x->dims->size - 2));
  return has_one_row && es_holds_steps(es_tensor_at(graph, f->matrix)) &&
         weights < LEAST_BYTES_FOR_ONE_ROW && !es_producer(graph, f->x)->is_claimed;
}

static const char *plan_layer(const es_graph *graph, const es_options *options, layer *l) {
  const tfl_context *context = graph->context;
  const es_found_layer *f = &l->found;
  if (!options->all_nodes && is_small(graph, f)) return "it is too small to gain";
  const char *failure = es_pack_constant(context, f->matrix, f->factors, graph->store, &l->packed);
  if (failure) return failure;
  if (!(l->bias = calloc(f->outputs, sizeof *l->bias))) return es_failure(ES_ERROR_MEMORY);
  for (size_t i = 0; i < f->outputs; i++)
    l->bias[i] = es_row_entry(context, f->bias, i, 0) * es_row_entry(context, f->factors, i, 1) +
                 es_row_entry(context, f->shift, i, 0);

  es_operand operands[MOST_OPERANDS];
  size_t count = list_operands(l, context, operands);
  operands[count++] = es_float_operand(ES_WEIGHTS, es_weights_of(l->packed));
  const es_descriptor descriptor = {.size = sizeof descriptor,
                                    .op = ES_LINEAR,
                                    .length = f->inputs,
                                    .inner = 1,
                                    .threads = es_thread_count(context, options),
                                    .activation = f->activation};
  return es_failure(es_create_operands(&descriptor, operands, count, NULL, 0, &l->plan));
}

static void add_members(const es_found_layer *found, es_members *members) {
  if (found->dequantize) members->list[members->count++] = found->dequantize;
  for (size_t i = 0; i < found->size; i++) members->list[members->count++] = found->steps[i].op;
}

/* A layer with a residual stays alone, since that might depend on another one's result. */
static void add_siblings(const es_graph *graph, const es_options *options, es_members *members,
                         linear *node) {
  const es_found_layer *first = &node->layers[0].found;
  for (es_operator *op = members->list[0] + 1;
       op <= es_reader(graph, first->x) && node->count < ES_MAX_JOINED_LAYERS; op++) {
    layer *l = &node->layers[node->count];
    if (op->code != TFL_FULLY_CONNECTED || !op->is_plain || op->is_claimed ||
        es_input(op, 0) != first->x)
      continue;
    if (es_find_layer(graph, op, &l->found) || l->found.residual != ES_NO_TENSOR ||
        l->found.inputs != first->inputs || plan_layer(graph, options, l)) {
      release_layer(l);
      continue;
    }
    members->list[members->count++] = op;
    add_members(&l->found, members);
    node->count++;
  }
}

static const char *claim(const es_graph *graph, const es_options *options, es_members *members,
                         void *state) {
  linear *node = state;
  layer *first = &node->layers[node->count++];
  const char *obstacle = es_find_layer(graph, members->list[0], &first->found);
  if (obstacle || (obstacle = plan_layer(graph, options, first))) return obstacle;
  add_members(&first->found, members);
  if (first->found.residual == ES_NO_TENSOR && !graph->keeps_nodes_apart)
    add_siblings(graph, options, members, node);
  return NULL;
}

static const char *prepare(const es_node *claimed, tfl_context *context,
                           const es_options *options) {
  linear *node = claimed->state;
  for (layer *l = node->layers; l < node->layers + node->count; l++) {
    es_shape result;
    const char *failure = es_lay_out_layer(&l->found, context, &result, &l->sum);
    if (failure || (failure = es_resize(context, l->found.result, &result))) return failure;
    node->rows = es_elements(&result) / l->found.outputs;
    ES_LOG_NODE(options, claimed, "%zu x %zu to %zu on %s, threads: %d", node->rows,
                l->found.inputs, l->found.outputs, es_kernel_name(l->plan),
                (int)es_thread_count(context, options));
  }
  return NULL;
}

/* A residual that broadcasts is spread over the result, which then overwrites it. */
static void spread_residual(const layer *l, const tfl_context *context, es_operand *operands) {
  const tfl_tensor *residual = &context->tensors[l->found.residual];
  es_shape shape;
  es_shape_of(residual, &shape);
  if (es_elements(&shape) == es_elements(&l->sum)) return;
  es_strided from = es_in_c_order(residual->data, es_floats, shape);
  const es_strided to = es_in_c_order(context->tensors[l->found.result].data, es_floats, l->sum);
  es_broadcast(&from, &l->sum);
  es_copy(&from, &to);
  operands[RESIDUAL].data = to.data;
}

static const char *run(const es_node *claimed, const tfl_context *context) {
  const linear *node = claimed->state;
  if (!node->rows) return NULL;
  es_operand operands[ES_MAX_JOINED_LAYERS][MOST_OPERANDS];
  es_layer layers[ES_MAX_JOINED_LAYERS];
  for (size_t i = 0; i < node->count; i++) {
    const layer *l = &node->layers[i];
    layers[i] = (es_layer){l->plan, operands[i], list_operands(l, context, operands[i])};
    if (l->found.residual != ES_NO_TENSOR) spread_residual(l, context, operands[i]);
  }
  void *workspace = malloc(es_workspace_size(node->layers[0].plan));
  const es_status status =
      workspace ? es_run_linear_layers(layers, node->count, node->rows, workspace, NULL)
                : ES_ERROR_MEMORY;
  free(workspace);
  return es_failure(status);
}

static void release(void *state) {
  linear *node = state;
  for (size_t i = 0; i < node->count; i++) release_layer(&node->layers[i]);
}

const es_kind es_linear_kind = {.remedy =
                                    "the delegate's option int8=false leaves this layer as it is",
                                .state_size = sizeof(linear),
                                .claim = claim,
                                .prepare = prepare,
                                .run = run,
                                .release = release};
