/* What the decoders and encoders share. They compile as C, and as CUDA for host and device. */
#ifndef ES_DECODERS_COMMON_H
#define ES_DECODERS_COMMON_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define ES_CODEC static __host__ __device__ __forceinline__
#else
#define ES_CODEC static inline
#endif

ES_CODEC uint32_t es_float_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

ES_CODEC float es_bits_float(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* Clamps to [0, 1], which a GPU does for free in the instruction before. NaN becomes 0. */
ES_CODEC float es_saturate(float value) {
#ifdef __CUDA_ARCH__
  return __saturatef(value);
#else
  return value > 0 ? (value < 1 ? value : 1) : 0;
#endif
}

/* Saturates, then rounds to nearest with ties to even. NaN becomes `low`. */
ES_CODEC int32_t es_round_steps(float steps, float low, float high) {
  const float rounder = 12582912.0f; /* 1.5 * 2^23: a sum with it has no fraction bits */
  steps = steps > low ? steps : low;
  steps = steps < high ? steps : high;
  return (int32_t)es_float_bits(steps + rounder) - (int32_t)es_float_bits(rounder);
}

#endif
