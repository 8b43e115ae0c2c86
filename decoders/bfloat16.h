/* bfloat16 is the upper half of a float32. */
#ifndef ES_DECODERS_BFLOAT16_H
#define ES_DECODERS_BFLOAT16_H

#include "common.h"

ES_CODEC float es_decode_bfloat16(uint16_t stored) { return es_bits_float((uint32_t)stored << 16); }

/* Rounds to nearest, ties to even. */
ES_CODEC uint16_t es_encode_bfloat16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  uint16_t stored;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(stored) : "f"(value));
  return stored;
#else
  uint32_t bits = es_float_bits(value);
  if (value != value) return 0x7fc0; /* rounding could carry a NaN's payload into its sign */
  return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
#endif
}

#endif
