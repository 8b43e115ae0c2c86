/* What every inner loop is given. */
#ifndef ES_KERNELS_LINEAR_TILE_H
#define ES_KERNELS_LINEAR_TILE_H

#include "linear.h"

/* The bytes of a panel for four inputs, which is a cache line. */
#define STEP_BYTES (4 * ES_PANEL_OUTPUTS)

typedef struct tile {
  const int8_t *rows, *weights;
  const char *weight_sums;
  size_t depth;
  uintptr_t ahead; /* a panel's worth of bytes to prefetch meanwhile */
  int32_t *sums;   /* each row's lie a strip apart */
} tile;

/* To the second-level cache. The address may lie past the weights. */
INLINE void prefetch(uintptr_t address) { __builtin_prefetch((const void *)address, 0, 2); }

/* Fixes when a vector is computed. A compiler would otherwise regroup the additions, and run out of
 * registers. */
#if defined(ES_SIMD_NEON)
#define IN_REGISTER(v) __asm__ volatile("" : "+w"(v))
#elif defined(ES_SIMD_AVX2) || defined(__AVX512F__)
#define IN_REGISTER(v) __asm__ volatile("" : "+v"(v))
#else
#define IN_REGISTER(v) /* for emulated vectors, which no register holds */
#endif

#endif
