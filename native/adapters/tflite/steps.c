#include "steps.h"

#include <string.h>

#include "constants.h"

static bool read_list(const int *items, int count, int negative_offset, es_shape *list) {
  if (count < 1 || count > ES_MAX_AXES) return false;
  list->rank = (size_t)count;
  for (int i = 0; i < count; i++) {
    int item;
    memcpy(&item, (const char *)items + (size_t)i * sizeof item, sizeof item);
    if (item < -1 && !negative_offset) return false;
    list->sizes[i] = item >= 0         ? (size_t)item
                     : negative_offset ? (size_t)(item + negative_offset)
                                       : ES_ANY_SIZE;
  }
  return true;
}

bool es_read_axes(const tfl_tensor *constant, int rank, es_shape *axes) {
  return constant->allocation_type == TFL_CONSTANT && constant->type == TFL_INT32 && rank &&
         read_list(constant->data, (int)(constant->bytes / sizeof(int)), rank, axes);
}

/* A RESHAPE or a TRANSPOSE that keeps the meaning of the stored values, and depends on no input. */
static bool read_layout_step(const es_graph *graph, const es_operator *op, es_step *step) {
  if (!es_are_stored_alike(es_tensor_at(graph, es_input(op, 0)),
                           es_tensor_at(graph, es_output(op))))
    return false;
  step->kind = op->code == TFL_RESHAPE ? ES_RESHAPE : ES_TRANSPOSE;
  if (op->node->inputs->size == 1) {
    const tfl_reshape_options *options = op->node->builtin_data;
    return op->code == TFL_RESHAPE && options && options->rank <= 8 &&
           read_list(options->shape, options->rank, 0, &step->list);
  }
  const tfl_tensor *list = es_tensor_at(graph, es_input(op, 1));
  if (list->allocation_type != TFL_CONSTANT || list->type != TFL_INT32 || list->dims->size != 1)
    return false;
  const int count = list->dims->data[0];
  return list->bytes == (size_t)count * sizeof(int) &&
         read_list(list->data, count, op->code == TFL_TRANSPOSE ? count : 0, &step->list);
}

/* A number that leaves the rank of `source` alone. */
static bool read_number(const es_graph *graph, int tensor, int source, double *number) {
  return es_constant_number(graph, tensor, number) &&
         es_tensor_at(graph, tensor)->dims->size <= es_tensor_at(graph, source)->dims->size;
}

static bool read_arithmetic_step(const es_graph *graph, const es_operator *op, int position,
                                 es_step *step) {
  step->activation = es_activation_of(op);
  if (op->node->inputs->size != 2 || step->activation < 0 || step->activation >= TFL_ACTIVATIONS)
    return false;
  if (position && (op->code == TFL_SUB || op->code == TFL_DIV)) return false;
  step->tensor = es_input(op, !position);
  if (op->code == TFL_ADD || op->code == TFL_SUB) {
    step->kind = ES_ADD, step->number = op->code == TFL_ADD ? 1 : -1;
    return es_is_real(es_tensor_at(graph, step->tensor));
  }
  step->kind = ES_SCALE;
  if (!read_number(graph, step->tensor, es_input(op, position), &step->number) || !step->number)
    return false;
  if (op->code == TFL_DIV) step->number = 1 / step->number;
  return true;
}

static bool read_fill_step(const es_graph *graph, const es_operator *op, int position,
                           es_step *step) {
  if (op->node->inputs->size != 3 || !position) return false;
  step->kind = ES_FILL, step->tensor = es_input(op, 0), step->fills_where = position == 2;
  const int source = es_input(op, position);
  const tfl_tensor *condition = es_tensor_at(graph, step->tensor);
  /* The first SELECT aligns a condition of one axis with the first. */
  return condition->type == TFL_BOOL &&
         (op->code == TFL_SELECT_V2 ||
          condition->dims->size == es_tensor_at(graph, source)->dims->size) &&
         read_number(graph, es_input(op, 3 - position), source, &step->number);
}

bool es_read_step(const es_graph *graph, es_operator *op, int position, unsigned kinds,
                  es_step *step) {
  if (!op->is_plain || op->is_claimed || position >= op->node->inputs->size ||
      es_input(op, position) == ES_NO_TENSOR ||
      !es_is_real(es_tensor_at(graph, es_input(op, position))) ||
      !es_is_real(es_tensor_at(graph, es_output(op))))
    return false;
  *step = (es_step){.kind = ES_PASS, .op = op};
  bool is_known = false;
  switch (op->code) {
  case TFL_QUANTIZE:
  case TFL_DEQUANTIZE: is_known = !position; break;
  case TFL_RESHAPE:
  case TFL_TRANSPOSE: is_known = !position && read_layout_step(graph, op, step); break;
  case TFL_ADD:
  case TFL_SUB:
  case TFL_MUL:
  case TFL_DIV: is_known = read_arithmetic_step(graph, op, position, step); break;
  case TFL_SELECT:
  case TFL_SELECT_V2: is_known = read_fill_step(graph, op, position, step); break;
  }
  return is_known && kinds >> step->kind & 1;
}

bool es_apply_step(const es_step *step, es_shape *shape) {
  if (step->kind == ES_TRANSPOSE) {
    es_strided t = {.shape = *shape};
    const bool is_valid = es_transpose(&t, &step->list);
    return *shape = t.shape, is_valid;
  }
  if (step->kind != ES_RESHAPE) return true;
  const size_t elements = es_elements(shape);
  *shape = step->list;
  for (size_t *size = shape->sizes; size < shape->sizes + shape->rank; size++)
    if (*size == ES_ANY_SIZE) {
      *size = 1;
      *size = es_elements(shape) ? elements / es_elements(shape) : 0;
      break;
    }
  return es_elements(shape) == elements && elements != SIZE_MAX;
}
