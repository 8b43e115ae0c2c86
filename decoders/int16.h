/* int16: values are steps of the quantization grid. Kernels fold scale and zero point into their
 * own affine maps, so that differences are taken on the raw integers. */
#ifndef ES_DECODERS_INT16_H
#define ES_DECODERS_INT16_H

#include "common.h"

ES_CODEC float es_decode_int16(int16_t stored) { return (float)stored; }

ES_CODEC int16_t es_encode_int16(float steps) {
  return (int16_t)es_round_steps(steps, INT16_MIN, INT16_MAX);
}

#endif
