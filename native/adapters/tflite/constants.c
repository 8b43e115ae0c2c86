#include "constants.h"

int es_find_constant(const es_graph *graph, int tensor) {
  const es_operator *op = es_producer(graph, tensor);
  if (op->is_plain && !op->is_claimed && op->code == TFL_DEQUANTIZE) tensor = es_input(op, 0);
  const tfl_tensor *t = es_tensor_at(graph, tensor);
  return t->allocation_type == TFL_CONSTANT && t->data ? tensor : ES_NO_TENSOR;
}

int es_find_row(const es_graph *graph, int tensor, size_t length) {
  const int constant = es_find_constant(graph, tensor);
  if (constant == ES_NO_TENSOR) return ES_NO_TENSOR;
  const tfl_tensor *t = es_tensor_at(graph, constant);
  es_shape shape;
  if (!es_is_real(t) || !es_shape_of(t, &shape)) return ES_NO_TENSOR;
  const size_t count = es_elements(&shape);
  const bool is_row = count == 1 || (count == length && es_size_from_end(&shape, 1) == length);
  return is_row && t->bytes == count * es_stored_size(es_info_of(t).type) ? constant : ES_NO_TENSOR;
}

float es_row_entry(const tfl_context *context, int row, size_t position, float otherwise) {
  if (row == ES_NO_TENSOR) return otherwise;
  const tfl_tensor *t = &context->tensors[row];
  const es_tensor_info info = es_info_of(t);
  const size_t size = es_stored_size(info.type);
  return es_decode(&info, (const char *)t->data + (t->bytes == size ? 0 : position * size));
}

bool es_constant_number(const es_graph *graph, int tensor, double *number) {
  const int constant = es_find_row(graph, tensor, 1);
  if (constant != ES_NO_TENSOR) *number = es_row_entry(graph->context, constant, 0, 0);
  return constant != ES_NO_TENSOR;
}
