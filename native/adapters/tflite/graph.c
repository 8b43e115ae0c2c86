#include "graph.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "decoders/float16.h"

const es_tensor_info es_floats = {.size = sizeof es_floats, .type = ES_FLOAT32};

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

int es_compare_ints(const void *a, const void *b) {
  return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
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

bool es_has_zero_point(const tfl_tensor *t) {
  const tfl_affine_quantization *q = t->quantization_type == TFL_AFFINE ? t->quantization : NULL;
  for (int i = 0; q && q->zero_points && i < q->zero_points->size; i++)
    if (q->zero_points->data[i]) return true;
  return false;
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

bool es_may_vary(const tfl_tensor *t, int axis) {
  return t->dims_signature && axis >= 0 && axis < t->dims_signature->size &&
         t->dims_signature->data[axis] < 0;
}

bool es_may_stretch(const tfl_tensor *other, const tfl_tensor *t, int spared) {
  for (int axis = other->dims->size - 1 - spared; axis >= 0; axis--) {
    const int own = axis + t->dims->size - other->dims->size;
    if (es_may_vary(other, axis) && !es_may_vary(t, own) && (own < 0 || t->dims->data[own] == 1))
      return true;
  }
  return false;
}

const char *es_resize(tfl_context *context, int tensor, const es_shape *shape) {
  for (size_t i = 0; i < shape->rank; i++)
    if (shape->sizes[i] > INT_MAX) return "its result is enormous";
  tfl_ints *dims = es_new_ints((int)shape->rank);
  if (!dims) return es_status_message(ES_ERROR_MEMORY);
  for (int i = 0; i < dims->size; i++) dims->data[i] = (int)shape->sizes[i];
  return context->resize_tensor(context, &context->tensors[tensor], dims)
             ? "its output cannot be resized"
             : NULL;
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

static bool are_plain(const tfl_context *context, const tfl_ints *tensors, int optional) {
  for (int i = 0; i < tensors->size; i++) {
    if (i == optional && tensors->data[i] == ES_NO_TENSOR) continue;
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
  graph->keeps_nodes_apart = count > 1;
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
    const int bias = kernel->builtin_code == TFL_FULLY_CONNECTED ? 2 : -1;
    const bool is_plain = node->outputs->size == 1 && are_plain(context, node->inputs, bias) &&
                          are_plain(context, node->outputs, -1);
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

bool es_is_float_node(const es_graph *graph, const es_operator *op) {
  return op->is_plain && !op->is_claimed &&
         es_tensor_at(graph, es_input(op, 0))->type == TFL_FLOAT32 &&
         es_tensor_at(graph, es_output(op))->type == TFL_FLOAT32;
}

int es_activation_of(const es_operator *op) {
  const bool has_one =
      op->code == TFL_ADD || op->code == TFL_SUB || op->code == TFL_MUL || op->code == TFL_DIV;
  return has_one && op->node->builtin_data ? *(const int *)op->node->builtin_data : 0;
}
