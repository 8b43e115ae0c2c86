/* IEEE binary16. No step passes through a float32 denormal, so flush-to-zero changes nothing. */
#ifndef ES_DECODERS_FLOAT16_H
#define ES_DECODERS_FLOAT16_H

#include "common.h"

#define ES_FLOAT16_REBIAS ((uint32_t)(127 - 15) << 23)

ES_CODEC float es_decode_float16(uint16_t stored) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(stored));
  return value;
#else
  uint32_t sign = (uint32_t)(stored & 0x8000) << 16, size = stored & 0x7fffu;
  if (size < 0x0400) return es_bits_float(sign | es_float_bits((float)size * 0x1p-24f));
  return es_bits_float(sign | ((size << 13) + ES_FLOAT16_REBIAS * (size < 0x7c00 ? 1 : 2)));
#endif
}

/* Rounds to nearest, ties to even. */
ES_CODEC uint16_t es_encode_float16(float value) {
#ifdef __CUDA_ARCH__
  uint16_t stored;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(stored) : "f"(value));
  return stored;
#else
  uint32_t sign = es_float_bits(value) >> 16 & 0x8000;
  float size = fabsf(value);
  if (value != value) return 0x7e00;
  if (size >= 65520.0f) return (uint16_t)(sign | 0x7c00);
  if (size < 0x1p-14f) return (uint16_t)(sign | (uint32_t)es_round_steps(size * 0x1p24f, 0, 1024));
  uint32_t bits = es_float_bits(size) - ES_FLOAT16_REBIAS;
  return (uint16_t)(sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13);
#endif
}

#endif
