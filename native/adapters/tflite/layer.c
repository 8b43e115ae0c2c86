#include "layer.h"

#include "constants.h"

static const char *read_matrix(const es_graph *graph, int tensor, es_found_layer *l) {
  if ((l->matrix = es_find_constant(graph, tensor)) == ES_NO_TENSOR)
    return "its weights are not constant";
  const tfl_tensor *t = es_tensor_at(graph, l->matrix);
  const bool is_dequantized = l->matrix != tensor;
  /* A product takes no notice of its own weights' zero point, and reads uint8 as int8. */
  if (!es_info_of(t).type ||
      (es_holds_steps(t) && !is_dequantized && (t->type != TFL_INT8 || es_has_zero_point(t))))
    return "its weights are not float32, float16 or symmetric int8";
  es_shape shape;
  if (!es_shape_of(t, &shape) || shape.rank != 2 || !t->bytes ||
      es_elements(&shape) != t->bytes / es_stored_size(es_info_of(t).type))
    return "its weights are not a matrix";
  l->outputs = shape.sizes[0], l->inputs = shape.sizes[1];
  if (is_dequantized && graph->reads[tensor] == 1) l->dequantize = es_producer(graph, tensor);
  return NULL;
}

const char *es_lay_out_layer(const es_found_layer *l, const tfl_context *context, es_shape *shape,
                             es_shape *sum) {
  if (!es_shape_of(&context->tensors[l->x], shape) || es_elements(shape) % l->inputs ||
      (l->keeps_axes && (!shape->rank || es_size_from_end(shape, 1) != l->inputs)))
    return "its input does not fit its weights";
  if (!l->keeps_axes) *shape = (es_shape){2, {es_elements(shape) / l->inputs}};
  shape->sizes[shape->rank - 1] = l->outputs;

  const size_t elements = es_elements(shape);
  for (const es_step *step = l->steps; step < l->steps + l->size; step++) {
    if (!es_apply_step(step, shape)) return "a RESHAPE does not fit its result";
    if (step->kind != ES_ADD) continue;
    es_shape other;
    if (!es_shape_of(&context->tensors[step->tensor], &other) ||
        (step->tensor != l->residual && es_size_from_end(shape, 1) != l->outputs) ||
        !es_cover(shape, &other) || es_elements(shape) != elements)
      return "what is added to its result does not fit into that";
    if (step->tensor == l->residual) *sum = *shape;
  }
  return NULL;
}

static int other_input(const es_operator *op, int tensor) {
  return es_input(op, es_input(op, 0) == tensor);
}

static bool may_take(const es_graph *graph, const es_operator *op, int inputs) {
  return es_is_float_node(graph, op) && op->node->inputs->size == inputs;
}

/* x * LOGISTIC(x) */
static bool take_silu(const es_graph *graph, es_operator *op, es_found_layer *l) {
  if (op->code != TFL_MUL || !may_take(graph, op, 2) || es_activation_of(op)) return false;
  const int gate = other_input(op, l->result);
  es_operator *logistic = es_producer(graph, gate);
  if (logistic->code != TFL_LOGISTIC || !may_take(graph, logistic, 1) ||
      es_input(logistic, 0) != l->result || graph->reads[gate] != 1)
    return false;
  l->activation = ES_SILU;
  l->steps[l->size++] = (es_step){.op = logistic};
  return true;
}

static bool take_activation(const es_graph *graph, const es_operator *op, es_found_layer *l) {
  if ((op->code != TFL_RELU && op->code != TFL_GELU) || !may_take(graph, op, 1)) return false;
  const bool *is_approximate = op->node->builtin_data;
  l->activation = op->code == TFL_RELU                ? ES_RELU
                  : is_approximate && *is_approximate ? ES_GELU_TANH
                                                      : ES_GELU;
  return true;
}

static bool take_arithmetic(const es_graph *graph, const es_operator *op, es_found_layer *l,
                            es_step *step) {
  if ((op->code != TFL_ADD && op->code != TFL_MUL) || !may_take(graph, op, 2)) return false;
  step->kind = ES_ADD, step->tensor = other_input(op, l->result);
  const int row = es_find_row(graph, step->tensor, l->outputs), activation = es_activation_of(op);
  int *place = op->code == TFL_MUL ? &l->factors : &l->shift;
  if (row != ES_NO_TENSOR && !l->activation && l->shift == ES_NO_TENSOR && *place == ES_NO_TENSOR &&
      (!activation || activation == TFL_RELU_ACTIVATION)) {
    *place = row, l->activation = activation ? ES_RELU : ES_NO_ACTIVATION;
    return true;
  }
  if (op->code != TFL_ADD || activation || row != ES_NO_TENSOR ||
      es_tensor_at(graph, step->tensor)->type != TFL_FLOAT32 ||
      es_may_stretch(es_tensor_at(graph, step->tensor), es_tensor_at(graph, l->result), 0))
    return false;
  l->residual = step->tensor;
  return true;
}

/* Takes the node that reads the result, if that still leaves one layer. */
static bool take_next(const es_graph *graph, es_found_layer *l) {
  es_operator *op = es_reader(graph, l->result);
  es_step step = {.op = op}, reshape;
  if (!op->node || l->size + 2 > ES_MAX_LAYER_STEPS) return false;
  const bool is_open = l->residual == ES_NO_TENSOR, is_linear = is_open && !l->activation;
  if (graph->reads[l->result] != 1) {
    if (graph->reads[l->result] != 2 || !is_linear || !take_silu(graph, op, l)) return false;
  } else if (es_read_step(graph, op, 0, 1 << ES_RESHAPE, &reshape)) {
    step = reshape;
  } else if (!(is_linear && take_activation(graph, op, l)) &&
             !(is_open && take_arithmetic(graph, op, l, &step))) {
    return false;
  }
  l->steps[l->size++] = step;
  l->result = es_output(op);
  return true;
}

static bool fits(const es_graph *graph, const es_found_layer *l) {
  es_shape result, sum;
  return !es_lay_out_layer(l, graph->context, &result, &sum);
}

const char *es_find_layer(const es_graph *graph, const es_operator *product, es_found_layer *l) {
  const tfl_fully_connected_options *options = product->node->builtin_data;
  if (!product->is_plain || product->node->inputs->size < 2 || !options || options->weights_format)
    return "a tensor is sparse, shuffled or a variable";
  *l = (es_found_layer){.x = es_input(product, 0),
                        .bias = ES_NO_TENSOR,
                        .factors = ES_NO_TENSOR,
                        .shift = ES_NO_TENSOR,
                        .residual = ES_NO_TENSOR,
                        .result = es_output(product),
                        .activation = options->activation ? ES_RELU : ES_NO_ACTIVATION,
                        .keeps_axes = options->keeps_axes};
  if (es_tensor_at(graph, l->x)->type != TFL_FLOAT32 ||
      es_tensor_at(graph, l->result)->type != TFL_FLOAT32)
    return "its input or its result is not float32";
  if (options->activation && options->activation != TFL_RELU_ACTIVATION)
    return "its own activation is not RELU";
  const char *obstacle = read_matrix(graph, es_input(product, 1), l);
  if (obstacle) return obstacle;
  const int bias = product->node->inputs->size > 2 ? es_input(product, 2) : ES_NO_TENSOR;
  if (bias != ES_NO_TENSOR && (es_tensor_at(graph, bias)->type == TFL_INT8 ||
                               (l->bias = es_find_row(graph, bias, l->outputs)) == ES_NO_TENSOR))
    return "its bias is not a constant row of floats";
  for (es_found_layer longer = *l; take_next(graph, &longer) && fits(graph, &longer);) *l = longer;
  return NULL;
}
