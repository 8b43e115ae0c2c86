#include "graph.h"

#include <stdlib.h>
#include <string.h>

#include "decoders/float16.h"

tfl_ints *es_new_ints(int size) {
  tfl_ints *ints = malloc(sizeof *ints + (size_t)size * sizeof(int));
  if (ints) ints->size = size;
  return ints;
}

tfl_ints *es_copy_ints(const tfl_ints *list) {
  tfl_ints *copy = es_new_ints(list->size);
  if (copy) memcpy(copy->data, list->data, (size_t)list->size * sizeof(int));
  return copy;
}

bool es_ints_contain(const tfl_ints *list, int value) {
  for (int i = 0; i < list->size; i++)
    if (list->data[i] == value) return true;
  return false;
}

es_tensor_info es_info_of(const tfl_tensor *tensor) {
  es_tensor_info info = {
      .size = sizeof info, .scale = tensor->scale, .zero_point = tensor->zero_point};
  switch (tensor->type) {
  case TFL_FLOAT32: info.type = ES_FLOAT32; break;
  case TFL_FLOAT16: info.type = ES_FLOAT16; break;
  case TFL_INT8: info.type = ES_INT8; break;
  case TFL_UINT8: info.type = ES_UINT8; break;
  case TFL_INT16: info.type = ES_INT16; break;
  }
  return info;
}

bool es_are_stored_alike(const tfl_tensor *a, const tfl_tensor *b) {
  return a->type == b->type &&
         (!es_holds_steps(a) || (a->scale == b->scale && a->zero_point == b->zero_point));
}

bool es_shape_of(const tfl_tensor *tensor, es_shape *shape) {
  if (tensor->dims->size > ES_MAX_AXES) return false;
  shape->rank = (size_t)tensor->dims->size;
  for (size_t i = 0; i < shape->rank; i++) {
    if (tensor->dims->data[i] < 0) return false;
    shape->sizes[i] = (size_t)tensor->dims->data[i];
  }
  return true;
}

float es_decode(const es_tensor_info *info, const void *stored) {
  union {
    float real;
    uint16_t half;
    int16_t word;
  } item;
  switch (info->type) {
  case ES_INT8:
    return (float)info->scale * (float)(*(const int8_t *)stored - (int64_t)info->zero_point);
  case ES_UINT8:
    return (float)info->scale * (float)(*(const uint8_t *)stored - (int64_t)info->zero_point);
  case ES_INT16:
    return memcpy(&item, stored, 2),
           (float)info->scale * (float)(item.word - (int64_t)info->zero_point);
  case ES_FLOAT16: return memcpy(&item, stored, 2), es_decode_float16(item.half);
  default: return memcpy(&item, stored, 4), item.real;
  }
}

static bool is_tensor(const tfl_context *context, int index) {
  return index >= 0 && (size_t)index < context->tensors_size;
}

static bool are_plain(const tfl_context *context, const tfl_ints *tensors) {
  for (int i = 0; i < tensors->size; i++) {
    if (!is_tensor(context, tensors->data[i])) return false;
    const tfl_tensor *tensor = &context->tensors[tensors->data[i]];
    if (!tensor->dims || tensor->sparsity || tensor->is_variable) return false;
  }
  return tensors->size;
}

/* No function lists the graph's outputs, but they are those of a partition that has every node. */
static bool count_outputs(es_graph *graph, const tfl_ints *all) {
  tfl_delegate_params *partitions;
  int count;
  if (graph->context->preview_partitions(graph->context, all, &partitions, &count)) return false;
  for (int i = 0; i < count; i++)
    for (int j = 0; j < partitions[i].outputs->size; j++)
      graph->reads[partitions[i].outputs->data[j]] += 2;
  return true;
}

static bool is_any_product(int code) {
  return code == TFL_BATCH_MATMUL || code == TFL_FULLY_CONNECTED || code == TFL_CONV_2D ||
         code == TFL_DEPTHWISE_CONV_2D || code == TFL_TRANSPOSE_CONV;
}

static void mark_what_leads_to_products(es_graph *graph) {
  for (int i = graph->size; i--;) {
    const es_operator *op = &graph->operators[i];
    if (!op->leads_to_product && !is_any_product(op->code)) continue;
    for (int j = 0; j < op->node->inputs->size; j++)
      if (is_tensor(graph->context, es_input(op, j)))
        es_producer(graph, es_input(op, j))->leads_to_product = true;
  }
}

bool es_graph_read(es_graph *graph, tfl_context *context) {
  tfl_ints *all;
  *graph = (es_graph){.context = context};
  if (context->get_execution_plan(context, &all)) return false;
  graph->size = all->size;
  graph->operators = malloc((size_t)(all->size + 1) * sizeof *graph->operators);
  graph->producers = malloc((context->tensors_size + 1) * sizeof(int));
  graph->readers = malloc((context->tensors_size + 1) * sizeof(int));
  graph->reads = calloc(context->tensors_size + 1, sizeof(int));
  if (!graph->operators || !graph->producers || !graph->readers || !graph->reads) return false;
  graph->operators[all->size] = (es_operator){.index = -1, .code = -1};
  for (size_t i = 0; i < context->tensors_size; i++)
    graph->producers[i] = graph->readers[i] = all->size;

  for (int i = 0; i < all->size; i++) {
    tfl_node *node;
    tfl_registration *kernel;
    if (context->get_node(context, all->data[i], &node, &kernel)) return false;
    const bool is_plain = node->outputs->size == 1 && are_plain(context, node->inputs) &&
                          are_plain(context, node->outputs);
    graph->operators[i] = (es_operator){
        .index = all->data[i], .code = kernel->builtin_code, .node = node, .is_plain = is_plain};
    for (int j = 0; j < node->inputs->size; j++)
      if (is_tensor(context, node->inputs->data[j])) {
        graph->reads[node->inputs->data[j]]++;
        graph->readers[node->inputs->data[j]] = i;
      }
    for (int j = 0; j < node->outputs->size; j++)
      if (is_tensor(context, node->outputs->data[j])) graph->producers[node->outputs->data[j]] = i;
  }
  mark_what_leads_to_products(graph);
  return count_outputs(graph, all);
}

void es_graph_release(es_graph *graph) {
  free(graph->operators);
  free(graph->producers);
  free(graph->readers);
  free(graph->reads);
}

bool es_constant_number(const es_graph *graph, int tensor, double *number) {
  const es_operator *op = es_producer(graph, tensor);
  if (op->is_plain && !op->is_claimed && op->code == TFL_DEQUANTIZE) tensor = es_input(op, 0);
  const tfl_tensor *t = &graph->context->tensors[tensor];
  const es_tensor_info info = es_info_of(t);
  if (t->allocation_type != TFL_CONSTANT || !info.type || t->bytes != es_stored_size(info.type))
    return false;
  *number = es_decode(&info, t->data);
  return true;
}
