/* One SOFTMAX or LOG_SOFTMAX of a TFLite graph, as an es_plan. */
#include <stdlib.h>
#include <string.h>

#include "delegate.h"

static bool is_8_bit(es_type type) { return type == ES_INT8 || type == ES_UINT8; }

static bool is_float(es_type type) { return type == ES_FLOAT32 || type == ES_FLOAT16; }

static bool tflite_has(es_op op, es_type input, es_type output) {
  if (op == ES_LOG_SOFTMAX) return input == output && (is_8_bit(input) || input == ES_FLOAT32);
  return (input && input == output) || (is_8_bit(input) && output == ES_INT16);
}

static es_tensor_info output_info(const es_node *node, const tfl_context *context) {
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

static int32_t thread_count(const tfl_context *context, const es_options *options) {
  int count = options->threads ? options->threads : context->recommended_num_threads;
  return count < 1 ? 1 : count < ES_OPTIONS_MAX_THREADS ? count : ES_OPTIONS_MAX_THREADS;
}

const char *es_softmax_read(es_node *node, tfl_context *context, int index,
                            const es_options *options) {
  *node = (es_node){.index = index, .members = 1};
  tfl_node *source;
  tfl_registration *kernel;
  if (context->get_node(context, index, &source, &kernel)) return "the interpreter hides it";
  es_descriptor *d = &node->descriptor;
  *d = (es_descriptor){.size = sizeof *d,
                       .op = kernel->builtin_code == TFL_SOFTMAX ? ES_SOFTMAX : ES_LOG_SOFTMAX,
                       .length = 1, /* shapes are not settled yet */
                       .inner = 1,
                       .beta = 1,
                       .allows_zero_beta = 1,
                       .threads = thread_count(context, options)};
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

void es_softmax_release(es_node *node) {
  es_destroy(node->plan);
  free(node->workspace);
  node->plan = node->workspace = NULL;
}

static es_status replan(es_node *node, const es_tensor_info *input, const es_tensor_info *output) {
  es_softmax_release(node);
  es_status status = es_create(&node->descriptor, input, output, NULL, 0, &node->plan);
  size_t bytes = es_workspace_size(node->plan);
  if (!bytes || (node->workspace = malloc(bytes))) return status;
  es_softmax_release(node);
  return ES_ERROR_MEMORY;
}

const char *es_softmax_prepare(es_node *node, tfl_context *context) {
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
  tfl_ints *copy = es_new_ints(dims->size);
  if (!copy) return es_failure(ES_ERROR_MEMORY);
  memcpy(copy->data, dims->data, (size_t)dims->size * sizeof(int));
  return context->resize_tensor(context, &context->tensors[node->output], copy)
             ? "its output cannot take the shape of its input"
             : NULL;
}

const char *es_softmax_run(const es_node *node, const tfl_context *context) {
  const tfl_tensor *input = &context->tensors[node->input];
  const tfl_tensor *output = &context->tensors[node->output];
  if (input->bytes < node->input_bytes || output->bytes < node->output_bytes)
    return "a tensor has fewer bytes than its shape needs";
  return es_failure(
      es_run(node->plan, node->rows, input->data, output->data, NULL, node->workspace));
}
