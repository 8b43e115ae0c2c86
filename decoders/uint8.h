/* uint8: values are steps of the quantization grid. Kernels fold scale and zero point into their
 * own affine maps, so that differences are taken on the raw integers. */
#ifndef ES_DECODERS_UINT8_H
#define ES_DECODERS_UINT8_H

#include "common.h"

ES_CODEC float es_decode_uint8(uint8_t stored) { return (float)stored; }

ES_CODEC uint8_t es_encode_uint8(float steps) {
  return (uint8_t)es_round_steps(steps, 0, UINT8_MAX);
}

/* A pair without conversion instructions, which are slow on a GPU. The first gives the steps of one
 * byte of a word plus a constant, for taking differences. The second takes 0 for the lowest value
 * and 1 for the highest. */
ES_CODEC float es_decode_uint8_shifted(uint32_t word, int byte) {
#ifdef __CUDA_ARCH__
  return es_bits_float(__byte_perm(word, es_float_bits(0x1p23f), 0x7650 + byte));
#else
  return es_bits_float(es_float_bits(0x1p23f) | (word >> 8 * byte & 0xff));
#endif
}

ES_CODEC uint8_t es_encode_uint8_fraction(float fraction) {
  return (uint8_t)es_float_bits(fmaf(es_saturate(fraction), UINT8_MAX, 0x1p23f));
}

#endif
