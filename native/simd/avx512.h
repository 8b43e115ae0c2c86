/* The vocabulary of simd.h for AVX-512 F, BW, DQ and VL. */
#include <immintrin.h>

#define BUNDLE 4

typedef real vreal __attribute__((vector_size(64)));
typedef real_bits vbits __attribute__((vector_size(64)));

#if ES_REAL_BITS == 32
#define LANES 16
#define AVX(word) _mm512_##word##_ps
#define AVX_COMPARE _mm512_cmp_ps_mask
#define AVX_MASKED_ADD _mm512_mask_add_epi32
typedef __mmask16 vmask;
#else
#define LANES 8
#define AVX(word) _mm512_##word##_pd
#define AVX_COMPARE _mm512_cmp_pd_mask
#define AVX_MASKED_ADD _mm512_mask_add_epi64
typedef __mmask8 vmask;
#endif

INLINE vreal v_set(real value) { return AVX(set1)(value); }
INLINE vreal v_load(const void *p) { return (vreal)_mm512_loadu_si512(p); }
INLINE void v_store(void *p, vreal v) { _mm512_storeu_si512(p, (__m512i)v); }

INLINE vreal v_fma(vreal a, vreal b, vreal c) { return AVX(fmadd)(a, b, c); }
INLINE vreal v_fms(vreal a, vreal b, vreal c) { return AVX(fmsub)(a, b, c); }
INLINE vreal v_max(vreal a, vreal b) { return AVX(max)(a, b); }
INLINE vreal v_min(vreal a, vreal b) { return AVX(min)(a, b); }

INLINE vmask v_equal(vreal a, vreal b) { return AVX_COMPARE(a, b, _CMP_EQ_OQ); }
INLINE vmask v_less(vreal a, vreal b) { return AVX_COMPARE(a, b, _CMP_LT_OQ); }
INLINE vreal v_select(vmask m, vreal a, vreal b) { return AVX(mask_blend)(m, b, a); }
INLINE vreal v_clear(vmask m, vreal a) { return v_select(m, v_set(0), a); }
INLINE vbits v_tally(vbits counts, vmask m) {
  return (vbits)AVX_MASKED_ADD((__m512i)counts, m, (__m512i)counts, (__m512i)((vbits){0} + 1));
}
INLINE unsigned v_count(vmask m) { return (unsigned)__builtin_popcount(m); }
INLINE bool v_any(vmask m) { return m; }
INLINE vmask v_zero_bytes(const uint8_t *p) {
  __m128i bytes = _mm_setzero_si128();
  memcpy(&bytes, p, LANES);
  return (vmask)_mm_cmpeq_epi8_mask(bytes, _mm_setzero_si128());
}

INLINE real v_reduce_max(vreal v) { return AVX(reduce_max)(v); }
INLINE real v_reduce_sum(vreal v) { return AVX(reduce_add)(v); }

#if ES_REAL_BITS == 32

INLINE vreal v_swap_lanes(vreal v, size_t distance) {
  return distance == 1   ? _mm512_shuffle_ps(v, v, 0xb1)
         : distance == 2 ? _mm512_shuffle_ps(v, v, 0x4e)
         : distance == 4 ? _mm512_shuffle_f32x4(v, v, 0xb1)
                         : _mm512_shuffle_f32x4(v, v, 0x4e);
}

#define SIMD_CODECS

INLINE vreal v_load_float16(const void *p) { return _mm512_cvtph_ps(_mm256_loadu_si256(p)); }
INLINE vreal v_load_bfloat16(const void *p) {
  return (vreal)((vbits)_mm512_cvtepu16_epi32(_mm256_loadu_si256(p)) << 16);
}
INLINE vreal v_load_int8(const void *p) {
  return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(p)));
}
INLINE vreal v_load_uint8(const void *p) {
  return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128(p)));
}
INLINE vreal v_load_int16(const void *p) {
  return _mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(_mm256_loadu_si256(p)));
}

/* NaN and all that is too negative convert to INT32_MIN, which the narrowing saturates as wanted.
 */
INLINE __m512i round_steps(vreal v) { return _mm512_cvtps_epi32(v_min(v_set(INT16_MAX), v)); }

/* Swaps the two digits of each 32-bit element's index in base 4. */
INLINE __m512i transpose_words(__m512i v) {
  return _mm512_permutexvar_epi32(
      (__m512i)(vbits){0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}, v);
}

INLINE void v_store_float16(void *p, vreal v) {
  _mm256_storeu_si256(p, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
INLINE void v_store_bfloat16(void *p, vreal v) {
  vbits bits = (vbits)v, rounded = bits + 0x7fff + (bits >> 16 & 1);
  vbits kept = (vbits)v_select(v_equal(v, v), (vreal)rounded, v_set(NAN));
  _mm256_storeu_si256(p, _mm512_cvtepi32_epi16((__m512i)(kept >> 16)));
}
INLINE void v_store_int8(void *p, vreal v) {
  _mm_storeu_si128(p, _mm512_cvtsepi32_epi8(round_steps(v)));
}
INLINE void v_store_uint8(void *p, vreal v) {
  _mm_storeu_si128(
      p, _mm512_cvtusepi32_epi8(_mm512_max_epi32(round_steps(v), _mm512_setzero_si512())));
}
INLINE void v_store_int16(void *p, vreal v) {
  _mm256_storeu_si256(p, _mm512_cvtsepi32_epi16(round_steps(v)));
}
INLINE void v_store_bytes(void *p, const vreal v[BUNDLE], bool is_signed) {
  __m512i low = _mm512_packs_epi32(round_steps(v[0]), round_steps(v[1]));
  __m512i high = _mm512_packs_epi32(round_steps(v[2]), round_steps(v[3]));
  _mm512_storeu_si512(p, transpose_words(is_signed ? _mm512_packs_epi16(low, high)
                                                   : _mm512_packus_epi16(low, high)));
}

#define SIMD_TRANSPOSES

#define LANE_NUMBERS ((vbits){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})

/* Lane i is element index[i] of `count` vectors laid end to end. The indices are constants. */
INLINE vreal pick(size_t count, const vreal from[], vbits index) {
  vreal v = _mm512_permutex2var_ps(from[0], (__m512i)index, from[1]);
  if (count == 2) return v;
  vbits in_third = (vbits)(index >= 32);
  return _mm512_permutex2var_ps(
      v, (__m512i)((in_third & (index - 16)) | (~in_third & LANE_NUMBERS)), from[2]);
}
INLINE void load_interleaved(uint32_t count, const real *p, vreal v[]) {
  vreal flat[3];
  EACH (i, count) flat[i] = v_load(p + i * LANES);
  EACH (c, count) v[c] = pick(count, flat, LANE_NUMBERS * count + (uint32_t)c);
}
INLINE void store_interleaved(uint32_t count, real *p, const vreal v[]) {
  EACH (i, count) {
    vbits at = LANE_NUMBERS + (uint32_t)i * LANES;
    v_store(p + i * LANES, pick(count, v, at % count * LANES + at / count));
  }
}
INLINE void v_load_pairs(const real *p, vreal v[2]) { load_interleaved(2, p, v); }
INLINE void v_store_pairs(real *p, const vreal v[2]) { store_interleaved(2, p, v); }
INLINE void v_load_triples(const real *p, vreal v[3]) { load_interleaved(3, p, v); }
INLINE void v_store_triples(real *p, const vreal v[3]) { store_interleaved(3, p, v); }

INLINE void transpose_quarters(const vreal from[4], vreal to[4]) {
  vreal a = _mm512_unpacklo_ps(from[0], from[1]), b = _mm512_unpackhi_ps(from[0], from[1]);
  vreal c = _mm512_unpacklo_ps(from[2], from[3]), d = _mm512_unpackhi_ps(from[2], from[3]);
  to[0] = _mm512_shuffle_ps(a, c, 0x44);
  to[1] = _mm512_shuffle_ps(a, c, 0xee);
  to[2] = _mm512_shuffle_ps(b, d, 0x44);
  to[3] = _mm512_shuffle_ps(b, d, 0xee);
}
INLINE __m512i load_quarters(const void *first, size_t apart) {
  const char *p = first;
  __m512i v = _mm512_castsi128_si512(_mm_loadu_si128(first));
  v = _mm512_inserti32x4(v, _mm_loadu_si128((const void *)(p + apart)), 1);
  v = _mm512_inserti32x4(v, _mm_loadu_si128((const void *)(p + 2 * apart)), 2);
  return _mm512_inserti32x4(v, _mm_loadu_si128((const void *)(p + 3 * apart)), 3);
}
INLINE void store_quarters(void *first, size_t apart, __m512i v) {
  char *p = first;
  _mm_storeu_si128(first, _mm512_castsi512_si128(v));
  _mm_storeu_si128((void *)(p + apart), _mm512_extracti32x4_epi32(v, 1));
  _mm_storeu_si128((void *)(p + 2 * apart), _mm512_extracti32x4_epi32(v, 2));
  _mm_storeu_si128((void *)(p + 3 * apart), _mm512_extracti32x4_epi32(v, 3));
}
INLINE void v_load_quads(const real *p, size_t stride, vreal v[4]) {
  EACH (i, 4) v[i] = (vreal)load_quarters(p + i * stride, 4 * stride * sizeof *p);
  transpose_quarters(v, v);
}
INLINE void v_store_quads(real *p, size_t stride, const vreal v[4]) {
  vreal rows[4];
  transpose_quarters(v, rows);
  EACH (i, 4) store_quarters(p + i * stride, 4 * stride * sizeof *p, (__m512i)rows[i]);
}

/* In each quarter: the sums of a's two pairs, then those of b's. */
INLINE vreal add_pairs(vreal a, vreal b) {
  return _mm512_shuffle_ps(a, b, 0x88) + _mm512_shuffle_ps(a, b, 0xdd);
}
INLINE void v_store_sums(real *p, const vreal v[4]) {
  vreal sums = add_pairs(add_pairs(v[0], v[1]), add_pairs(v[2], v[3]));
  sums += v_swap_lanes(sums, 8);
  sums += v_swap_lanes(sums, 4);
  memcpy(p, &sums, 4 * sizeof *p);
}

typedef uint8_t vbytes __attribute__((vector_size(64)));

INLINE vbytes vb_set(uint8_t value) { return (vbytes)_mm512_set1_epi8((char)value); }
INLINE vbytes vb_max(vbytes a, vbytes b) { return (vbytes)_mm512_max_epu8((__m512i)a, (__m512i)b); }
INLINE vbytes vb_max_signed(vbytes a, vbytes b) {
  return (vbytes)_mm512_max_epi8((__m512i)a, (__m512i)b);
}
INLINE uint8_t vb_reduce_max(vbytes v) {
  __m256i half =
      _mm256_max_epu8(_mm512_castsi512_si256((__m512i)v), _mm512_extracti64x4_epi64((__m512i)v, 1));
  __m128i m = ~_mm_max_epu8(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
  return (uint8_t)~_mm_cvtsi128_si32(_mm_minpos_epu16(_mm_min_epu8(m, _mm_srli_epi16(m, 8))));
}
INLINE vbytes vb_high_nibbles(vbytes v) { return (vbytes)((vbits)v >> 4) & 15; }
INLINE vbytes vb_subtract_saturated(vbytes a, vbytes b) {
  return (vbytes)_mm512_subs_epu8((__m512i)a, (__m512i)b);
}
INLINE vbytes vb_equal(vbytes a, vbytes b) {
  return (vbytes)_mm512_movm_epi8(_mm512_cmpeq_epi8_mask((__m512i)a, (__m512i)b));
}
INLINE vbytes vb_greater_signed(vbytes a, vbytes b) {
  return (vbytes)_mm512_movm_epi8(_mm512_cmpgt_epi8_mask((__m512i)a, (__m512i)b));
}
INLINE vbytes vb_round(const vreal v[BUNDLE]) {
  const __m512i low = _mm512_packs_epi32(_mm512_cvtps_epi32(v[0]), _mm512_cvtps_epi32(v[1])),
                high = _mm512_packs_epi32(_mm512_cvtps_epi32(v[2]), _mm512_cvtps_epi32(v[3]));
  return (vbytes)transpose_words(_mm512_packs_epi16(low, high));
}
INLINE unsigned vb_count(vbytes m) {
  return (unsigned)__builtin_popcountll(_mm512_movepi8_mask((__m512i)m));
}
INLINE vbytes vb_shuffle(const uint8_t entries[16], vbytes index) {
  return (vbytes)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)entries)),
                                     (__m512i)index);
}

#define SIMD_DOTS
#define DOT_OFFSET 128

#ifdef ES_BYTE_DOTS
typedef int32_t vdots __attribute__((vector_size(64)));
typedef int8_t __attribute__((may_alias)) dot_item;
INLINE vdots v_dot(vbits a, vbits b, vdots sums) {
  return (vdots)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
}
#else
typedef vbits vdots;
typedef int16_t __attribute__((may_alias)) dot_item;
INLINE vdots v_dot(vbits a, vbits b, vdots sums) {
  return sums + (vdots)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}
typedef uint16_t vpairs __attribute__((vector_size(64)));
INLINE vpairs v_dot_pairs(vbits a, vbits b, vpairs sums) {
  return sums + (vpairs)_mm512_maddubs_epi16((__m512i)a, (__m512i)b);
}
INLINE vbits v_join_pairs(vpairs sums) {
  return (vbits)_mm512_madd_epi16((__m512i)sums, _mm512_set1_epi16(1));
}
INLINE vreal v_sqrt(vreal v) { return _mm512_sqrt_ps(v); }
#endif
INLINE vreal v_max_magnitude(vreal a, vreal b) {
  return (vreal)_mm512_max_epu32((__m512i)((vbits)a & INT32_MAX), (__m512i)b);
}
INLINE vreal v_from_signed(vbits bits) { return _mm512_cvtepi32_ps((__m512i)bits); }

#define SIMD_BYTE_PARTS

INLINE vbytes vb_load_parts(const uint8_t *p, size_t apart) {
  return (vbytes)load_quarters(p, apart);
}
INLINE void vb_store_parts(uint8_t *p, size_t apart, vbytes v) {
  store_quarters(p, apart, (__m512i)v);
}
INLINE vbytes vb_zip_low(vbytes a, vbytes b) {
  return (vbytes)_mm512_unpacklo_epi8((__m512i)a, (__m512i)b);
}
INLINE vbytes vb_zip_high(vbytes a, vbytes b) {
  return (vbytes)_mm512_unpackhi_epi8((__m512i)a, (__m512i)b);
}

typedef struct vtable {
  float entries[16];
} vtable;

INLINE vtable v_table(const float entries[16]) {
  vtable table;
  memcpy(table.entries, entries, sizeof table.entries);
  return table;
}
/* The permute reads five bits of each index, so 255 lands among the zeros. */
INLINE void v_lookup(const vtable *table, vbytes index, vreal v[BUNDLE]) {
  EACH (i, BUNDLE)
    v[i] = _mm512_permutex2var_ps(v_load(table->entries),
                                  (__m512i)((vbits)index >> (uint32_t)(8 * i)), v_set(0));
}
INLINE vbytes vb_arrange(vbytes index) {
  static const uint8_t transposed[16] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return (vbytes)_mm512_shuffle_epi8(
      transpose_words((__m512i)index),
      _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)transposed)));
}

#endif
