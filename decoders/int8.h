/* int8: values are steps of the quantization grid. Kernels fold scale and zero point into their own
 * affine maps, so that differences are taken on the raw integers. */
#ifndef ES_DECODERS_INT8_H
#define ES_DECODERS_INT8_H

#include "uint8.h"

ES_CODEC float es_decode_int8(int8_t stored) { return (float)stored; }

ES_CODEC int8_t es_encode_int8(float steps) {
  return (int8_t)es_round_steps(steps, INT8_MIN, INT8_MAX);
}

/* As for uint8, whose values are ours plus 128. */
ES_CODEC float es_decode_int8_shifted(uint32_t word, int byte) {
  return es_decode_uint8_shifted(word ^ 0x80808080u, byte);
}

ES_CODEC int8_t es_encode_int8_fraction(float fraction) {
  return (int8_t)es_float_bits(fmaf(es_saturate(fraction), UINT8_MAX, 0x1p23f + 128));
}

#endif
