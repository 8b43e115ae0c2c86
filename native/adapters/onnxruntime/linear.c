/* The Linear operator: one to four layers on the same input. It reads their weights in place. */
#include <stdlib.h>

#include "node.h"

#define MOST_LAYERS 4  /* the stored format has ports for this many */
#define MOST_PIECES 64 /* for the session's threads to share */

_Static_assert(MOST_LAYERS <= ES_MAX_JOINED_LAYERS, "one call must run them all");

enum { X, RESIDUAL, WEIGHTS, BIAS }; /* the last two come again for each layer */

static const es_tensor_attributes plain;

typedef struct attributes {
  size_t count;
  int64_t inputs, outputs[MOST_LAYERS], activations[MOST_LAYERS];
} attributes;

static const char *open_weights(const attributes *a, size_t layer, const es_strided *packed,
                                es_weights *weights) {
  const es_status status = es_open_weights(packed->data, es_elements(&packed->shape), weights);
  if (status == ES_ERROR_UNSUPPORTED) return es_failure(status);
  if (status) return "its weights are damaged, or need a newer edgesoftmax";
  const bool fit =
      weights->inputs == (uint64_t)a->inputs && weights->outputs == (uint64_t)a->outputs[layer];
  return fit ? NULL : "its weights do not have the inputs and outputs that its attributes give";
}

static const char *check_bias(const attributes *a, size_t layer, const es_strided *bias) {
  const bool fits = bias->shape.rank == 1 && bias->shape.sizes[0] == (uint64_t)a->outputs[layer];
  return !bias->info.type || fits ? NULL : "a bias must be a vector, with an entry for each output";
}

/* A run checks them again, since the runtime does not show a branch the constants around it. */
static const char *check_constants(const es_source *source, const attributes *a, size_t layer) {
  es_strided t;
  const char *failure = es_read_constant(source, WEIGHTS + 2 * layer, &t);
  if (!failure && t.info.type) failure = open_weights(a, layer, &t, &(es_weights){0});
  if (!failure) failure = es_read_constant(source, BIAS + 2 * layer, &t);
  return failure ? failure : check_bias(a, layer, &t);
}

static const char *read_attributes(const es_source *source, void *into) {
  attributes *a = into;
  size_t activations;
  if (!es_read_int(source, "inputs", &a->inputs) ||
      !es_read_ints(source, "outputs", MOST_LAYERS, a->outputs, &a->count) || !a->count)
    return "it needs the attributes inputs, as an int, and outputs, as one to four ints";
  if (!es_read_ints(source, "activations", MOST_LAYERS, a->activations, &activations) ||
      activations != a->count)
    return "it needs the attribute activations, with an int for each layer";
  if (es_count_outputs(source) != a->count || (es_count_inputs(source) - 1) / 2 != a->count)
    return "it needs weights and an output for each layer";
  for (size_t i = 0; i < a->count; i++) {
    if (a->activations[i] < ES_NO_ACTIVATION || a->activations[i] > ES_SILU)
      return "an activation is not known; use a newer edgesoftmax";
    const char *failure = check_constants(source, a, i);
    if (failure) return failure;
  }
  return NULL;
}

/* What a run holds. Start it as zeros. */
typedef struct state {
  es_strided x;
  char *residual;
  es_operand operands[MOST_LAYERS][5];
  es_borrowed_plan plans[MOST_LAYERS];
  es_layer layers[MOST_LAYERS];
  void *copied_x, *workspace;
} state;

static bool fills(const es_strided *t, const es_shape *covering) {
  return es_elements(&t->shape) == es_elements(covering);
}

/* The product and the residual broadcast, as they do in Add. That is rare, so it goes by copies. */
static const char *make_sum(es_node_call *call, state *s, es_strided residual, es_strided *y) {
  const attributes *a = call->node->attributes;
  es_strided x;
  const char *failure = es_read_input(call, X, &plain, &x);
  if (failure) return failure;
  if (!x.shape.rank) return "its input needs an axis";
  es_shape shape = x.shape;
  shape.sizes[shape.rank - 1] = (size_t)a->outputs[0];
  if (!es_cover(&shape, &residual.shape) || es_size_from_end(&shape, 1) != (size_t)a->outputs[0])
    return "its residual does not fit its result";
  if ((failure = es_make_output(call, 0, &plain, shape, y))) return failure;
  s->x.shape.sizes[0] = es_product(&shape, shape.rank - 1);
  s->residual = fills(&residual, &shape) ? residual.data : y->data;
  if (!es_elements(&shape)) return NULL;
  if (!fills(&residual, &shape)) es_broadcast(&residual, &shape), es_copy(&residual, y);

  shape.sizes[shape.rank - 1] = (size_t)a->inputs;
  if (fills(&x, &shape)) return NULL;
  const es_strided copy = es_allocate(x.info, shape);
  if (!(s->copied_x = s->x.data = copy.data)) return es_failure(ES_ERROR_MEMORY);
  es_broadcast(&x, &shape), es_copy(&x, &copy);
  return NULL;
}

static const char *prepare_layer(es_node_call *call, state *s, size_t layer,
                                 const es_strided *residual) {
  const attributes *a = call->node->attributes;
  es_strided packed, bias, y;
  es_weights weights;
  const char *failure;
  if ((failure = es_read_input(call, WEIGHTS + 2 * layer, &plain, &packed)) ||
      (failure = open_weights(a, layer, &packed, &weights)) ||
      (failure = es_read_input(call, BIAS + 2 * layer, &plain, &bias)) ||
      (failure = check_bias(a, layer, &bias)) ||
      (failure = residual->info.type ? make_sum(call, s, *residual, &y)
                                     : es_make_matrix(call, layer, &plain, weights.outputs, &y)))
    return failure;

  es_operand *operands = s->operands[layer];
  size_t count = 0;
#define ADD(ROLE, DATA)                                                                            \
  operands[count++] = (es_operand) {                                                               \
    .size = sizeof *operands, .role = ROLE, .info = &s->x.info, .data = DATA                       \
  }
  ADD(ES_INPUT, s->x.data), ADD(ES_OUTPUT, y.data);
  if (bias.info.type) ADD(ES_BIAS, bias.data);
  if (residual->info.type) ADD(ES_RESIDUAL, s->residual);
  ADD(ES_WEIGHTS, &weights);
  const es_descriptor descriptor = {.size = sizeof descriptor,
                                    .op = ES_LINEAR,
                                    .length = weights.inputs,
                                    .inner = 1,
                                    .threads = MOST_PIECES,
                                    .activation = (es_activation)a->activations[layer]};
  failure = es_failure(
      es_borrow_plan(&call->node->plans, &descriptor, operands, count, &s->plans[layer]));
  s->layers[layer] =
      (es_layer){s->plans[layer].plan, operands, count - 1}; /* a run takes no weights */
  return failure;
}

static const char *run_layers(es_node_call *call, state *s) {
  const attributes *a = call->node->attributes;
  es_strided residual;
  const char *failure;
  if ((failure = es_read_matrix(call, &plain, &s->x)) ||
      (failure = es_read_input(call, RESIDUAL, &plain, &residual)))
    return failure;
  if (s->x.shape.sizes[1] != (uint64_t)a->inputs)
    return "its input's last axis does not fit its weights";
  if (residual.info.type && a->count > 1) return "only a lone layer may have a residual";
  for (size_t i = 0; i < a->count; i++)
    if ((failure = prepare_layer(call, s, i, &residual))) return failure;
  if (!(s->workspace = malloc(es_workspace_size(s->layers[0].plan))))
    return es_failure(ES_ERROR_MEMORY);
  const es_lent_threads threads = es_threads_of(call);
  return es_failure(
      es_run_linear_layers(s->layers, a->count, s->x.shape.sizes[0], s->workspace, &threads));
}

static const char *run(es_node_call *call) {
  state s = {0};
  const char *failure = run_layers(call, &s);
  for (size_t i = 0; i < MOST_LAYERS; i++) es_return_plan(&s.plans[i]);
  free(s.workspace), free(s.copied_x);
  return failure;
}

#define FLOATS {.type = ORT_FLOAT32, .is_optional = true}
#define BYTES {.type = ORT_UINT8, .is_optional = true}
static const es_port inputs[] = {{.type = ORT_FLOAT32},
                                 FLOATS,
                                 {.type = ORT_UINT8},
                                 FLOATS,
                                 BYTES,
                                 FLOATS,
                                 BYTES,
                                 FLOATS,
                                 BYTES,
                                 FLOATS};
static const es_port outputs[] = {{.type = ORT_FLOAT32}, FLOATS, FLOATS, FLOATS};

const es_kind es_linear_kind = {ES_PORTS(inputs), ES_PORTS(outputs), sizeof(attributes),
                                read_attributes, run};
