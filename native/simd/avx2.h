/* The vocabulary of simd.h for AVX2 with FMA and F16C. */
#include <immintrin.h>

#define BUNDLE 4

#if ES_REAL_BITS == 32
#define LANES 8
#define AVX(word) _mm256_##word##_ps
#else
#define LANES 4
#define AVX(word) _mm256_##word##_pd
#endif

typedef real vreal __attribute__((vector_size(32)));
typedef real_bits vbits __attribute__((vector_size(32)));
typedef vreal vmask;

INLINE vreal v_set(real value) { return AVX(set1)(value); }
INLINE vreal v_load(const void *p) { return (vreal)_mm256_loadu_si256(p); }
INLINE void v_store(void *p, vreal v) { _mm256_storeu_si256(p, (__m256i)v); }

INLINE vreal v_fma(vreal a, vreal b, vreal c) { return AVX(fmadd)(a, b, c); }
INLINE vreal v_fms(vreal a, vreal b, vreal c) { return AVX(fmsub)(a, b, c); }
INLINE vreal v_max(vreal a, vreal b) { return AVX(max)(a, b); }
INLINE vreal v_min(vreal a, vreal b) { return AVX(min)(a, b); }

INLINE vmask v_equal(vreal a, vreal b) { return AVX(cmp)(a, b, _CMP_EQ_OQ); }
INLINE vmask v_less(vreal a, vreal b) { return AVX(cmp)(a, b, _CMP_LT_OQ); }
INLINE vreal v_select(vmask m, vreal a, vreal b) { return AVX(blendv)(b, a, m); }
INLINE vreal v_clear(vmask m, vreal a) { return AVX(andnot)(m, a); }
INLINE vbits v_tally(vbits counts, vmask m) { return counts - (vbits)m; }
INLINE unsigned v_count(vmask m) {
  return (unsigned)__builtin_popcount((unsigned)AVX(movemask)(m));
}
INLINE bool v_any(vmask m) { return AVX(movemask)(m); }

INLINE __m128i load_low(const void *p, size_t bytes) {
  int64_t low = 0;
  memcpy(&low, p, bytes);
  return _mm_cvtsi64_si128(low);
}

#if ES_REAL_BITS == 64

INLINE vmask v_zero_bytes(const uint8_t *p) {
  return (vmask)_mm256_cmpeq_epi64(_mm256_cvtepu8_epi64(load_low(p, 4)), _mm256_setzero_si256());
}
INLINE real v_reduce_max(vreal v) {
  v = v_max(v, _mm256_permute2f128_pd(v, v, 1));
  return v_max(v, _mm256_permute_pd(v, 5))[0];
}
INLINE real v_reduce_sum(vreal v) {
  v += _mm256_permute2f128_pd(v, v, 1);
  return v[0] + v[1];
}

#define SIMD_WIDENS

INLINE vreal v_load_float32(const void *p) { return _mm256_cvtps_pd((__m128)_mm_loadu_si128(p)); }
INLINE vreal v_load_int8(const void *p) {
  return _mm256_cvtepi32_pd(_mm_cvtepi8_epi32(load_low(p, 4)));
}
INLINE vreal v_load_uint8(const void *p) {
  return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(load_low(p, 4)));
}
INLINE vreal v_load_int16(const void *p) {
  return _mm256_cvtepi32_pd(_mm_cvtepi16_epi32(load_low(p, 8)));
}

/* NaN and all that is too negative convert to INT32_MIN, which the packs saturate as wanted. */
INLINE __m128i round_steps(vreal v) {
  const __m128i steps = _mm_cvtps_epi32(_mm256_cvtpd_ps(v_min(v_set(INT16_MAX), v)));
  return _mm_packs_epi32(steps, steps);
}
INLINE void store_low(void *p, __m128i v, size_t bytes) { memcpy(p, &v, bytes); }

INLINE void v_store_float32(void *p, vreal v) { _mm_storeu_si128(p, (__m128i)_mm256_cvtpd_ps(v)); }
INLINE void v_store_int8(void *p, vreal v) {
  store_low(p, _mm_packs_epi16(round_steps(v), round_steps(v)), 4);
}
INLINE void v_store_uint8(void *p, vreal v) {
  store_low(p, _mm_packus_epi16(round_steps(v), round_steps(v)), 4);
}
INLINE void v_store_int16(void *p, vreal v) { store_low(p, round_steps(v), 8); }

#else

INLINE vmask v_zero_bytes(const uint8_t *p) {
  return (vmask)_mm256_cmpeq_epi32(_mm256_cvtepu8_epi32(load_low(p, 8)), _mm256_setzero_si256());
}
INLINE real v_reduce_max(vreal v) {
  __m128 m = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
  m = _mm_max_ps(m, _mm_movehl_ps(m, m));
  return _mm_max_ps(m, _mm_movehdup_ps(m))[0];
}
INLINE real v_reduce_sum(vreal v) {
  __m128 s = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
  s += _mm_movehl_ps(s, s);
  return s[0] + s[1];
}

INLINE vreal v_swap_lanes(vreal v, size_t distance) {
  return distance == 1   ? _mm256_permute_ps(v, 0xb1)
         : distance == 2 ? _mm256_permute_ps(v, 0x4e)
                         : _mm256_permute2f128_ps(v, v, 1);
}

#define SIMD_CODECS

INLINE vreal v_load_float16(const void *p) { return _mm256_cvtph_ps(_mm_loadu_si128(p)); }
INLINE vreal v_load_bfloat16(const void *p) {
  return (vreal)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(p)), 16);
}
INLINE vreal v_load_int8(const void *p) {
  return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(load_low(p, 8)));
}
INLINE vreal v_load_uint8(const void *p) {
  return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(load_low(p, 8)));
}
INLINE vreal v_load_int16(const void *p) {
  return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128(p)));
}

/* NaN and all that is too negative convert to INT32_MIN, which the packs saturate as wanted. */
INLINE __m256i round_steps(vreal v) { return _mm256_cvtps_epi32(v_min(v_set(INT16_MAX), v)); }
INLINE __m128i narrow(__m256i v) {
  return _mm_packs_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1));
}

INLINE void v_store_float16(void *p, vreal v) {
  _mm_storeu_si128(p, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
INLINE void v_store_bfloat16(void *p, vreal v) {
  vbits bits = (vbits)v, rounded = bits + 0x7fff + (bits >> 16 & 1);
  vreal kept = v_select(v_equal(v, v), (vreal)rounded, v_set(NAN));
  _mm_storeu_si128(p, narrow(_mm256_srai_epi32((__m256i)kept, 16)));
}
INLINE void v_store_int8(void *p, vreal v) {
  __m128i words = narrow(round_steps(v)), bytes = _mm_packs_epi16(words, words);
  memcpy(p, &bytes, LANES);
}
INLINE void v_store_uint8(void *p, vreal v) {
  __m128i words = narrow(round_steps(v)), bytes = _mm_packus_epi16(words, words);
  memcpy(p, &bytes, LANES);
}
INLINE void v_store_int16(void *p, vreal v) { _mm_storeu_si128(p, narrow(round_steps(v))); }
INLINE void v_store_bytes(void *p, const vreal v[BUNDLE], bool is_signed) {
  __m256i low = _mm256_packs_epi32(round_steps(v[0]), round_steps(v[1]));
  __m256i high = _mm256_packs_epi32(round_steps(v[2]), round_steps(v[3]));
  __m256i bytes = is_signed ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high);
  _mm256_storeu_si256(
      p, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

#define SIMD_TRANSPOSES

/* Loads and stores place the 128-bit halves, so that every shuffle stays within a half. */
INLINE vreal load_halves(const void *low, const void *high) {
  return (vreal)_mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128(low)),
                                        _mm_loadu_si128(high), 1);
}
INLINE void store_halves(void *low, void *high, vreal v) {
  _mm_storeu_si128(low, _mm256_castsi256_si128((__m256i)v));
  _mm_storeu_si128(high, _mm256_extracti128_si256((__m256i)v, 1));
}

INLINE void v_load_pairs(const real *p, vreal v[2]) {
  vreal a = load_halves(p, p + 8), b = load_halves(p + 4, p + 12);
  v[0] = _mm256_shuffle_ps(a, b, 0x88);
  v[1] = _mm256_shuffle_ps(a, b, 0xdd);
}
INLINE void v_store_pairs(real *p, const vreal v[2]) {
  store_halves(p, p + 8, _mm256_unpacklo_ps(v[0], v[1]));
  store_halves(p + 4, p + 12, _mm256_unpackhi_ps(v[0], v[1]));
}

/* Lanes 0 and 3 of a, lane 1 of b and lane 2 of c, in each half. */
INLINE vreal braid(vreal a, vreal b, vreal c) {
  return _mm256_blend_ps(_mm256_blend_ps(a, b, 0x22), c, 0x44);
}
/* Each of these orders is its own inverse. */
INLINE void untangle(const vreal from[3], vreal to[3]) {
  to[0] = _mm256_permute_ps(from[0], _MM_SHUFFLE(1, 2, 3, 0));
  to[1] = _mm256_permute_ps(from[1], _MM_SHUFFLE(2, 3, 0, 1));
  to[2] = _mm256_permute_ps(from[2], _MM_SHUFFLE(3, 0, 1, 2));
}
INLINE void v_load_triples(const real *p, vreal v[3]) {
  vreal a = load_halves(p, p + 12), b = load_halves(p + 4, p + 16), c = load_halves(p + 8, p + 20);
  untangle((vreal[]){braid(a, c, b), braid(b, a, c), braid(c, b, a)}, v);
}
INLINE void v_store_triples(real *p, const vreal v[3]) {
  vreal t[3];
  untangle(v, t);
  EACH (i, 3) store_halves(p + 4 * i, p + 4 * i + 12, braid(t[i], t[(i + 1) % 3], t[(i + 2) % 3]));
}

INLINE void transpose_halves(const vreal from[4], vreal to[4]) {
  vreal a = _mm256_unpacklo_ps(from[0], from[1]), b = _mm256_unpackhi_ps(from[0], from[1]);
  vreal c = _mm256_unpacklo_ps(from[2], from[3]), d = _mm256_unpackhi_ps(from[2], from[3]);
  to[0] = _mm256_shuffle_ps(a, c, 0x44);
  to[1] = _mm256_shuffle_ps(a, c, 0xee);
  to[2] = _mm256_shuffle_ps(b, d, 0x44);
  to[3] = _mm256_shuffle_ps(b, d, 0xee);
}
INLINE void v_load_quads(const real *p, size_t stride, vreal v[4]) {
  EACH (i, 4) v[i] = load_halves(p + i * stride, p + (i + 4) * stride);
  transpose_halves(v, v);
}
INLINE void v_store_quads(real *p, size_t stride, const vreal v[4]) {
  vreal rows[4];
  transpose_halves(v, rows);
  EACH (i, 4) store_halves(p + i * stride, p + (i + 4) * stride, rows[i]);
}

/* In each half: the sums of a's two pairs, then those of b's. vhaddps is slower. */
INLINE vreal add_pairs(vreal a, vreal b) {
  return _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd);
}
INLINE void v_store_sums(real *p, const vreal v[4]) {
  const vreal sums = add_pairs(add_pairs(v[0], v[1]), add_pairs(v[2], v[3]));
  _mm_storeu_ps(p, _mm256_castps256_ps128(sums) + _mm256_extractf128_ps(sums, 1));
}

typedef uint8_t vbytes __attribute__((vector_size(32)));

INLINE vbytes vb_set(uint8_t value) { return (vbytes)_mm256_set1_epi8((char)value); }
INLINE vbytes vb_max(vbytes a, vbytes b) { return (vbytes)_mm256_max_epu8((__m256i)a, (__m256i)b); }
INLINE vbytes vb_max_signed(vbytes a, vbytes b) {
  return (vbytes)_mm256_max_epi8((__m256i)a, (__m256i)b);
}
INLINE uint8_t vb_reduce_max(vbytes v) {
  __m128i m =
      ~_mm_max_epu8(_mm256_castsi256_si128((__m256i)v), _mm256_extracti128_si256((__m256i)v, 1));
  return (uint8_t)~_mm_cvtsi128_si32(_mm_minpos_epu16(_mm_min_epu8(m, _mm_srli_epi16(m, 8))));
}
INLINE vbytes vb_high_nibbles(vbytes v) { return (vbytes)_mm256_srli_epi16((__m256i)v, 4) & 15; }
INLINE vbytes vb_subtract_saturated(vbytes a, vbytes b) {
  return (vbytes)_mm256_subs_epu8((__m256i)a, (__m256i)b);
}
INLINE vbytes vb_equal(vbytes a, vbytes b) {
  return (vbytes)_mm256_cmpeq_epi8((__m256i)a, (__m256i)b);
}
INLINE vbytes vb_greater_signed(vbytes a, vbytes b) {
  return (vbytes)_mm256_cmpgt_epi8((__m256i)a, (__m256i)b);
}
INLINE vbytes vb_round(const vreal v[BUNDLE]) {
  const __m256i low = _mm256_packs_epi32(_mm256_cvtps_epi32(v[0]), _mm256_cvtps_epi32(v[1])),
                high = _mm256_packs_epi32(_mm256_cvtps_epi32(v[2]), _mm256_cvtps_epi32(v[3]));
  return (vbytes)_mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high),
                                             _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}
INLINE unsigned vb_count(vbytes m) {
  return (unsigned)__builtin_popcount((unsigned)_mm256_movemask_epi8((__m256i)m));
}
INLINE vbytes vb_shuffle(const uint8_t entries[16], vbytes index) {
  return (vbytes)_mm256_shuffle_epi8(
      _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)entries)), (__m256i)index);
}

#define SIMD_DOTS
#define DOT_OFFSET 128

INLINE vbits dot_words(vbits a, vbits b, vbits sums) {
  return sums + (vbits)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

#ifdef ES_BYTE_DOTS
typedef int32_t vdots __attribute__((vector_size(32)));
typedef int8_t __attribute__((may_alias)) dot_item;
INLINE vdots v_dot(vbits a, vbits b, vdots sums) {
  return (vdots)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)a, (__m256i)b);
}
#else
typedef vbits vdots;
typedef int16_t __attribute__((may_alias)) dot_item;
INLINE vdots v_dot(vbits a, vbits b, vdots sums) { return dot_words(a, b, sums); }
typedef uint16_t vpairs __attribute__((vector_size(32)));
INLINE vpairs v_dot_pairs(vbits a, vbits b, vpairs sums) {
  return sums + (vpairs)_mm256_maddubs_epi16((__m256i)a, (__m256i)b);
}
INLINE vbits v_join_pairs(vpairs sums) {
  return (vbits)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
}
INLINE vreal v_sqrt(vreal v) { return _mm256_sqrt_ps(v); }
#endif
INLINE vreal v_max_magnitude(vreal a, vreal b) {
  return (vreal)_mm256_max_epu32((__m256i)((vbits)a & INT32_MAX), (__m256i)b);
}
INLINE vreal v_from_signed(vbits bits) { return _mm256_cvtepi32_ps((__m256i)bits); }

#define SIMD_SHORTS
#define PAGE 16

/* By multiplying, since shifts share their ports with the shuffles. */
INLINE vbytes vb_shift_right(vbytes v, unsigned bits) {
  return (vbytes)_mm256_mulhi_epu16((__m256i)v, _mm256_set1_epi16((short)(65536 >> bits))) &
         vb_set(255 >> bits);
}
/* A shuffle gives 0 where the index has its top bit set, and otherwise reads its low nibble. */
INLINE vbytes vb_shuffle_or_zero(const uint8_t entries[16], vbytes index) {
  return vb_shuffle(entries, (vbytes)_mm256_adds_epu8((__m256i)index, _mm256_set1_epi8(128 - 16)));
}
typedef struct vpage {
  uint8_t entries[PAGE];
} vpage;
INLINE vpage vb_load_page(const uint8_t *p) { return *(const vpage *)p; }
INLINE vbytes vb_look_up(vpage page, vbytes index) {
  return vb_shuffle_or_zero(page.entries, index);
}
INLINE vbytes vs_max(vbytes a, vbytes b) {
  return (vbytes)_mm256_max_epi16((__m256i)a, (__m256i)b);
}
INLINE vbytes vs_min(vbytes a, vbytes b) {
  return (vbytes)_mm256_min_epi16((__m256i)a, (__m256i)b);
}
INLINE vbytes vs_multiply_high(vbytes a, vbytes b) {
  return (vbytes)_mm256_mulhrs_epi16((__m256i)a, (__m256i)b);
}
typedef vbits vs_sums;
INLINE vs_sums vs_dot(vbytes a, vbytes b, vs_sums sums) {
  return dot_words((vbits)a, (vbits)b, sums);
}

#define SIMD_BYTE_PARTS

INLINE vbytes vb_load_parts(const uint8_t *p, size_t apart) {
  return (vbytes)load_halves(p, p + apart);
}
INLINE void vb_store_parts(uint8_t *p, size_t apart, vbytes v) {
  store_halves(p, p + apart, (vreal)v);
}
INLINE vbytes vb_zip_low(vbytes a, vbytes b) {
  return (vbytes)_mm256_unpacklo_epi8((__m256i)a, (__m256i)b);
}
INLINE vbytes vb_zip_high(vbytes a, vbytes b) {
  return (vbytes)_mm256_unpackhi_epi8((__m256i)a, (__m256i)b);
}

/* One plane for each byte of the floats: AVX2 has no 16-entry permute of floats. */
typedef struct vtable {
  uint8_t planes[4][16];
} vtable;

INLINE vtable v_table(const float entries[16]) {
  vtable table;
  for (size_t i = 0; i < 64; i++) table.planes[i % 4][i / 4] = ((const uint8_t *)entries)[i];
  return table;
}
INLINE void v_lookup(const vtable *table, vbytes index, vreal v[BUNDLE]) {
  __m256i b[4];
  EACH (i, 4) b[i] = (__m256i)vb_shuffle(table->planes[i], index);
  __m256i low = _mm256_unpacklo_epi8(b[0], b[1]), high = _mm256_unpacklo_epi8(b[2], b[3]);
  v[0] = (vreal)_mm256_unpacklo_epi16(low, high);
  v[1] = (vreal)_mm256_unpackhi_epi16(low, high);
  low = _mm256_unpackhi_epi8(b[0], b[1]), high = _mm256_unpackhi_epi8(b[2], b[3]);
  v[2] = (vreal)_mm256_unpacklo_epi16(low, high);
  v[3] = (vreal)_mm256_unpackhi_epi16(low, high);
}
INLINE vbytes vb_arrange(vbytes index) {
  return (vbytes)_mm256_permutevar8x32_epi32((__m256i)index,
                                             _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
}

#endif
