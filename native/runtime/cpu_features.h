/* What a CPU can do, as a bit for each group of instructions that some kernels are built for. */
#ifndef ES_RUNTIME_CPU_FEATURES_H
#define ES_RUNTIME_CPU_FEATURES_H

#include "types.h"

typedef uint16_t es_features;
enum {
  ES_CPU_AVX2 = 1 << 0,   /* with FMA, F16C, BMI and BMI2 */
  ES_CPU_AVX512 = 1 << 1, /* F, BW, DQ and VL */
  ES_CPU_AVX_VNNI = 1 << 2,
  ES_CPU_AVX512_VNNI = 1 << 3,
  ES_CPU_NEON = 1 << 4, /* with fused multiply-add and the float16 conversions */
  ES_CPU_NEON_DOT = 1 << 5,
  ES_CPU_NEON_I8MM = 1 << 6,
  ES_CPU_HELIUM = 1 << 7 /* with or without its floating-point half */
};

/* Only small builds have kernels for Helium. */
#if ES_SMALL && defined(__ARM_FEATURE_MVE) && !defined(__ARM_BIG_ENDIAN)
#define ES_HAVE_HELIUM 1
#else
#define ES_HAVE_HELIUM 0
#endif

#endif
