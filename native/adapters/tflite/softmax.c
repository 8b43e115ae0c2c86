/* One SOFTMAX or LOG_SOFTMAX of a TFLite graph, as an es_plan. */
#include <stdlib.h>

#include "delegate.h"

typedef struct softmax {
  int input, output;
  es_descriptor descriptor;
  es_plan *plan;
  void *workspace;
  size_t rows, input_bytes, output_bytes;
} softmax;

static bool is_8_bit(es_type type) { return type == ES_INT8 || type == ES_UINT8; }

static bool is_float(es_type type) { return type == ES_FLOAT32 || type == ES_FLOAT16; }

static bool tflite_has(es_op op, es_type input, es_type output) {
  if (op == ES_LOG_SOFTMAX) return input == output && (is_8_bit(input) || input == ES_FLOAT32);
  return (input && input == output) || (is_8_bit(input) && output == ES_INT16);
}

static es_tensor_info output_info(const softmax *node, const tfl_context *context) {
  es_tensor_info info = es_info_of(&context->tensors[node->output]);
  if (node->descriptor.mode != ES_MODE_TFLITE || node->descriptor.op != ES_SOFTMAX) return info;
  /* For these types, the reference kernel takes no notice of what the model says. */
  if (info.type == ES_UINT8) {
    info.scale = 0x1p-8;
    info.zero_point = 0;
  } else if (info.type == ES_INT16 && context->tensors[node->input].type != TFL_INT16) {
    info.scale = 0x1p-16;
    info.zero_point = INT16_MIN;
  }
  return info;
}

static bool is_one_tensor(const tfl_context *context, const tfl_ints *list) {
  return list->size == 1 && list->data[0] >= 0 && (size_t)list->data[0] < context->tensors_size &&
         context->tensors[list->data[0]].dims && !context->tensors[list->data[0]].sparsity;
}

static const char *read_node(const es_graph *graph, const es_options *options,
                             const es_operator *op, softmax *node) {
  const tfl_context *context = graph->context;
  const tfl_node *source = op->node;
  es_descriptor *d = &node->descriptor;
  *d = (es_descriptor){.size = sizeof *d,
                       .op = op->code == TFL_SOFTMAX ? ES_SOFTMAX : ES_LOG_SOFTMAX,
                       .length = 1, /* shapes are not settled yet */
                       .inner = 1,
                       .beta = 1,
                       .allows_zero_beta = 1,
                       .threads = es_thread_count(context, options)};
  if (!is_one_tensor(context, source->inputs) || !is_one_tensor(context, source->outputs))
    return "it does not have one dense input and one dense output";
  node->input = source->inputs->data[0];
  node->output = source->outputs->data[0];
  if (d->op == ES_SOFTMAX) {
    if (!source->builtin_data) return "it has no beta";
    d->beta = *(const float *)source->builtin_data;
  }

  es_tensor_info input = es_info_of(&context->tensors[node->input]);
  d->mode = is_float(input.type) ? ES_MODE_ACCURATE : options->mode;
  es_tensor_info output = output_info(node, context);
  if (!tflite_has(d->op, input.type, output.type)) return "TFLite has no such pair of types";
  if (options->skip_float && is_float(input.type)) return "skip_float is set";
  size_t bytes;
  const es_status status = es_plan_size(d, &input, &output, &bytes);
  return status == ES_ERROR_BETA ? "its beta is neither 0 nor from 1e-30 to 1e30 in size"
                                 : es_failure(status);
}

const char *es_softmax_obstacle(const es_graph *graph, const es_options *options,
                                const es_operator *op) {
  return read_node(graph, options, op, &(softmax){0});
}

/* XNNPACK takes a float softmax whose beta is 1, and runs it in place. Taking it from between other
 * nodes would cut XNNPACK's partition in two, and store both of its tensors. */
static bool would_cut_xnnpack(const es_graph *graph, const es_operator *op, const softmax *node) {
  const es_operator *before = es_producer(graph, node->input);
  const int type = es_tensor_at(graph, node->input)->type;
  return (type == TFL_FLOAT32 || type == TFL_FLOAT16) && op->code == TFL_SOFTMAX &&
         node->descriptor.beta == 1 && before->node && !before->is_claimed && op->leads_to_product;
}

static const char *claim(const es_graph *graph, const es_options *options, es_members *members,
                         void *state) {
  const char *obstacle = read_node(graph, options, members->list[0], state);
  if (obstacle || options->all_nodes || !would_cut_xnnpack(graph, members->list[0], state))
    return obstacle;
  return "XNNPACK runs it in the middle of a partition, and cutting that would cost more than it "
         "gains";
}

static void release(void *state) {
  softmax *node = state;
  es_destroy(node->plan);
  free(node->workspace);
  node->plan = node->workspace = NULL;
}

static es_status replan(softmax *node, const es_tensor_info *input, const es_tensor_info *output) {
  release(node);
  es_status status = es_create(&node->descriptor, input, output, NULL, 0, &node->plan);
  size_t bytes = es_workspace_size(node->plan);
  if (!bytes || (node->workspace = malloc(bytes))) return status;
  release(node);
  return ES_ERROR_MEMORY;
}

static const char *prepare(const es_node *claimed, tfl_context *context,
                           const es_options *options) {
  softmax *node = claimed->state;
  const tfl_ints *dims = context->tensors[node->input].dims;
  const es_tensor_info input = es_info_of(&context->tensors[node->input]);
  const es_tensor_info output = output_info(node, context);
  if (dims->size < 1) return "its input is a scalar, which has no axis";
  size_t elements = 1;
  for (int i = 0; i < dims->size; i++)
    if (dims->data[i] < 0 || __builtin_mul_overflow(elements, dims->data[i], &elements) ||
        elements > PTRDIFF_MAX / sizeof(float))
      return "its input has a negative or enormous size";
  size_t length = (size_t)dims->data[dims->size - 1];
  node->rows = length ? elements / length : 0;
  node->input_bytes = elements * es_stored_size(input.type);
  node->output_bytes = elements * es_stored_size(output.type);

  if (!node->plan || length != node->descriptor.length) {
    node->descriptor.length = length;
    es_status status = replan(node, &input, &output);
    if (status) return es_failure(status);
  }
  ES_LOG_NODE(options, claimed, "%zu x %zu on %s, threads: %d", node->rows, length,
              es_kernel_name(node->plan), (int)node->descriptor.threads);
  tfl_ints *copy = es_copy_ints(dims);
  if (!copy) return es_failure(ES_ERROR_MEMORY);
  return context->resize_tensor(context, &context->tensors[node->output], copy)
             ? "its output cannot take the shape of its input"
             : NULL;
}

static const char *run(const es_node *claimed, const tfl_context *context) {
  const softmax *node = claimed->state;
  const tfl_tensor *input = &context->tensors[node->input];
  const tfl_tensor *output = &context->tensors[node->output];
  if (input->bytes < node->input_bytes || output->bytes < node->output_bytes)
    return "a tensor has fewer bytes than its shape needs";
  return es_failure(
      es_run(node->plan, node->rows, input->data, output->data, NULL, node->workspace));
}

const es_kind es_softmax_kind = {.state_size = sizeof(softmax),
                                 .claim = claim,
                                 .prepare = prepare,
                                 .run = run,
                                 .release = release};
