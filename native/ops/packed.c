#include "packed.h"

#include <string.h>

static const char magic[8] = {'E', 'S', 'W', 'E', 'I', 'G', 'H', 'T'};

/* An outlier is spread over its own block alone, and the error grows with the root of the inputs
 * over that block's size. So no block is under a twelfth of the inputs, unless it is of the largest
 * size. */
static size_t depth_of(size_t inputs) {
  size_t unit = ES_SMALLEST_BLOCK;
  while (unit < ES_LARGEST_BLOCK && unit * 12 < inputs) unit *= 2;
  return es_round_up(inputs, unit);
}

es_status es_lay_out_weights(size_t outputs, size_t inputs, es_packed_layout *l) {
  if (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__) return ES_ERROR_UNSUPPORTED;
  if (!inputs) return ES_ERROR_OPERAND;
  if (inputs > ES_MAX_INPUTS) return ES_ERROR_TOO_LARGE;
  *l = (es_packed_layout){.outputs = outputs, .inputs = inputs, .depth = depth_of(inputs)};
  if (outputs > PTRDIFF_MAX / (l->depth + 8) - 2 * ES_STRIP_OUTPUTS) return ES_ERROR_TOO_LARGE;
  l->scales = sizeof(es_packed_header);
  l->sums = l->scales + es_round_up(outputs, ES_STRIP_OUTPUTS) * sizeof(float);
  l->panels = l->sums + es_round_up(outputs, ES_STRIP_OUTPUTS) * sizeof(int32_t);
  l->end = l->panels + es_round_up(outputs, ES_PANEL_OUTPUTS) * l->depth;
  return ES_OK;
}

void es_write_packed_header(const es_packed_layout *l, void *packed) {
  es_packed_header h = {.version = ES_PACKED_VERSION, .outputs = l->outputs, .inputs = l->inputs};
  memcpy(h.magic, magic, sizeof magic);
  memcpy(packed, &h, sizeof h);
}

es_status es_read_packed_header(const void *packed, size_t bytes, es_packed_layout *l) {
  es_packed_header given, expected;
  if (!packed) return ES_ERROR_NULL;
  if (bytes < sizeof given) return ES_ERROR_PACKED;
  memcpy(&given, packed, sizeof given);
  if (es_lay_out_weights((size_t)given.outputs, (size_t)given.inputs, l)) return ES_ERROR_PACKED;
  es_write_packed_header(l, &expected);
  return bytes == l->end && !memcmp(&given, &expected, sizeof given) ? ES_OK : ES_ERROR_PACKED;
}
