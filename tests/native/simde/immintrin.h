/* Stands in for <immintrin.h>, so that simd/avx512.h runs on a CPU with only AVX2. SIMDe does most
 * intrinsics. The rest are written here from Intel's descriptions, on 256-bit halves or on lanes.
 */
#ifndef ES_TESTS_IMMINTRIN_H
#define ES_TESTS_IMMINTRIN_H

#include_next <immintrin.h>

#define SIMDE_X86_AVX512F_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512BW_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512DQ_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512VL_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* SIMDe's alias is a macro with parameters, which would split a compound literal at its commas. */
#undef _mm512_permutexvar_epi32
#define _mm512_permutexvar_epi32 simde_mm512_permutexvar_epi32

/* Its alias for this one has the parameters of another. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

/* It has no alias for this one. */
#undef _mm512_shuffle_f32x4
#define _mm512_shuffle_f32x4 simde_mm512_shuffle_f32x4

#define _mm512_dpbusd_epi32 simde_mm512_dpbusd_epi32
#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32

typedef union halves {
  simde__m512 floats;
  simde__m512i integers;
  __m256 float_half[2];
  __m256i integer_half[2];
} halves;

typedef union quarters {
  __m256i whole;
  __m128i part[2];
} quarters;

#define LANES_OF(type, count) type __attribute__((vector_size(sizeof(type) * (count))))
#define CONVERT(v, from, to) __builtin_convertvector((LANES_OF(from, 16))(v), LANES_OF(to, 16))

#define _mm512_cvtepi8_epi32(v) ((simde__m512i)CONVERT(v, int8_t, int32_t))
#define _mm512_cvtepu8_epi32(v) ((simde__m512i)CONVERT(v, uint8_t, int32_t))
#define _mm512_cvtepi16_epi32(v) ((simde__m512i)CONVERT(v, int16_t, int32_t))
#define _mm512_cvtepu16_epi32(v) ((simde__m512i)CONVERT(v, uint16_t, int32_t))
#define _mm512_cvtepi32_ps(v) ((simde__m512)CONVERT(v, int32_t, float))
#define _mm512_cvtepi32_epi16(v) ((__m256i)CONVERT(v, uint32_t, uint16_t))
#define _mm512_cvtusepi32_epi8(v)                                                                  \
  ((__m128i)CONVERT(simde_mm512_min_epu32(v, simde_mm512_set1_epi32(255)), uint32_t, uint8_t))
#define _mm_cmpeq_epi8_mask(a, b) ((uint16_t)_mm_movemask_epi8(_mm_cmpeq_epi8(a, b)))

#define _mm512_cvtps_epi32 emulated_cvtps_epi32
static inline simde__m512i emulated_cvtps_epi32(simde__m512 v) {
  halves h = {.floats = v};
  for (int i = 0; i < 2; i++) h.integer_half[i] = _mm256_cvtps_epi32(h.float_half[i]);
  return h.integers;
}

#define _mm512_cvtph_ps emulated_cvtph_ps
static inline simde__m512 emulated_cvtph_ps(__m256i v) {
  quarters q = {v};
  return (halves){.float_half = {_mm256_cvtph_ps(q.part[0]), _mm256_cvtph_ps(q.part[1])}}.floats;
}

#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(v, rounding)                                                               \
  ((quarters){.part = {_mm256_cvtps_ph((halves){.floats = (v)}.float_half[0], rounding),           \
                       _mm256_cvtps_ph((halves){.floats = (v)}.float_half[1], rounding)}}          \
       .whole)

/* Folds the upper half onto the lower until one lane is left. */
#define REDUCTION(name, type, combination)                                                         \
  static inline type name(LANES_OF(type, 64 / sizeof(type)) v) {                                   \
    for (size_t half = 32 / sizeof(type); half; half /= 2)                                         \
      for (size_t i = 0; i < half; i++) {                                                          \
        type a = v[i], b = v[i + half];                                                            \
        v[i] = (combination);                                                                      \
      }                                                                                            \
    return v[0];                                                                                   \
  }
REDUCTION(emulated_reduce_add_ps, float, a + b)
REDUCTION(emulated_reduce_add_pd, double, a + b)
REDUCTION(emulated_reduce_max_ps, float, a > b ? a : b)
REDUCTION(emulated_reduce_max_pd, double, a > b ? a : b)
#define _mm512_reduce_add_ps emulated_reduce_add_ps
#define _mm512_reduce_add_pd emulated_reduce_add_pd
#define _mm512_reduce_max_ps emulated_reduce_max_ps
#define _mm512_reduce_max_pd emulated_reduce_max_pd

#endif
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
