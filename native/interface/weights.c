/* The public functions on packed weights. */
#include "ops/linear.h"
#include "runtime/float_mode.h"
#include "runtime/request.h"

es_status es_weights_size(size_t outputs, size_t inputs, size_t *bytes) {
  es_packed_layout layout;
  const es_status status = bytes ? es_lay_out_weights(outputs, inputs, &layout) : ES_ERROR_NULL;
  if (!status) *bytes = layout.end;
  return status;
}

es_status es_open_weights(const void *packed, size_t bytes, es_weights *weights) {
  es_packed_layout layout;
  const es_status status = weights ? es_read_packed_header(packed, bytes, &layout) : ES_ERROR_NULL;
  if (!status) *weights = (es_weights){layout.outputs, layout.inputs, packed, bytes};
  return status;
}

static es_status read_matrix(const es_operand *given, es_matrix *m, es_packed_layout *layout) {
  if (given->size != sizeof *given) return ES_ERROR_STRUCT_SIZE;
  if (given->rank != 2) return ES_ERROR_OPERAND;
  if (!given->info || !given->shape || (given->shape[0] && !given->data)) return ES_ERROR_NULL;
  es_status status = es_read_tensor(given->info, &m->info);
  if (!status) status = es_lay_out_weights(given->shape[0], given->shape[1], layout);
  if (status) return status;
  const size_t item_size = es_type_size(m->info.type);
  m->data = given->data;
  m->output_stride = given->strides ? given->strides[0] : (ptrdiff_t)(layout->inputs * item_size);
  m->input_stride = given->strides ? given->strides[1] : (ptrdiff_t)item_size;
  return m->info.channels && !m->info.channel_stride ? ES_ERROR_QUANTIZATION : ES_OK;
}

es_status es_pack_weights(const es_operand *given, void *memory, size_t memory_size,
                          es_weights *weights) {
  if (!given || !memory || !weights) return ES_ERROR_NULL;
  es_matrix matrix;
  es_packed_layout layout;
  es_status status = read_matrix(given, &matrix, &layout);
  if (status) return status;
  if (memory_size < layout.end) return ES_ERROR_MEMORY;
  memset(memory, 0, layout.panels); /* the header too, so that what a failure leaves never opens */
  const es_float_mode callers = es_enter_float_mode(false);
  status = es_pack_matrix(&matrix, &layout, memory);
  es_set_float_mode(callers);
  if (status) return status;
  es_write_packed_header(&layout, memory);
  return es_open_weights(memory, layout.end, weights);
}
