/* The vocabulary of simd.h for NEON: aarch64 as a Cortex-A53 has it, and armv7 with VFPv4. */
#include <arm_neon.h>

#define BUNDLE 4

#if ES_REAL_BITS == 32
#define LANES 4
#define NEON(word) v##word##q_f32
#define NEON_SET vdupq_n_f32
typedef float32x4_t vreal;
typedef uint32x4_t vbits;
#else
#define LANES 2
#define NEON(word) v##word##q_f64
#define NEON_SET vdupq_n_f64
typedef float64x2_t vreal;
typedef uint64x2_t vbits;
#endif

typedef vbits vmask;

#ifndef __aarch64__
#include "neon_armv7.h"
#endif

INLINE vreal v_set(real value) { return NEON_SET(value); }
INLINE vreal v_load(const void *p) { return (vreal)vld1q_u8(p); }
INLINE void v_store(void *p, vreal v) { vst1q_u8(p, (uint8x16_t)v); }

INLINE vreal v_fma(vreal a, vreal b, vreal c) { return NEON(fma)(c, a, b); }
INLINE vreal v_fms(vreal a, vreal b, vreal c) { return NEON(fma)(-c, a, b); }
INLINE vreal v_max(vreal a, vreal b) { return NEON(max)(a, b); }
INLINE vreal v_min(vreal a, vreal b) { return NEON(min)(a, b); }

INLINE vmask v_equal(vreal a, vreal b) { return NEON(ceq)(a, b); }
INLINE vmask v_less(vreal a, vreal b) { return NEON(clt)(a, b); }
INLINE vreal v_select(vmask m, vreal a, vreal b) { return NEON(bsl)(m, a, b); }
INLINE vreal v_clear(vmask m, vreal a) { return (vreal)((vbits)a & ~m); }
INLINE vbits v_tally(vbits counts, vmask m) { return counts - m; }
INLINE unsigned v_count(vmask m) { return (uint8_t)-vaddvq_u8((uint8x16_t)m) / sizeof(real); }
INLINE bool v_any(vmask m) { return vget_lane_u64((uint64x1_t)vmovn_u32((uint32x4_t)m), 0); }

INLINE real v_reduce_max(vreal v) { return NEON(maxv)(v); }
/* Not vaddvq: gcc 12 moves a subtraction from before that to after it, which changes the sum. */
INLINE real v_reduce_sum(vreal v) {
  EACH (i, LANES / 2) v = NEON(padd)(v, v);
  return v[0];
}

#if ES_REAL_BITS == 64

INLINE vmask v_zero_bytes(const uint8_t *p) { return vceqzq_u64((vbits){p[0], p[1]}); }

#else

INLINE vreal v_swap_lanes(vreal v, size_t distance) {
  return distance == 1 ? vrev64q_f32(v) : vextq_f32(v, v, 2);
}

/* Four bytes, in both halves. */
INLINE uint8x8_t load_word(const void *p) {
  uint32_t word;
  memcpy(&word, p, sizeof word);
  return (uint8x8_t)vdup_n_u32(word);
}
INLINE void store_word(void *p, uint8x8_t bytes) {
  uint32_t word = vget_lane_u32((uint32x2_t)bytes, 0);
  memcpy(p, &word, sizeof word);
}

INLINE vmask v_zero_bytes(const uint8_t *p) {
  uint32_t word;
  memcpy(&word, p, sizeof word);
  return vceqq_u32(vdupq_n_u32(word) & (vbits){0xff, 0xff00, 0xff0000, 0xff000000}, vdupq_n_u32(0));
}

#ifdef __aarch64__
#define SIMD_LANE_PRODUCTS
#define BY_LANE(word, sums, a, b, lane)                                                            \
  (lane == 0   ? word(sums, a, b, 0)                                                               \
   : lane == 1 ? word(sums, a, b, 1)                                                               \
   : lane == 2 ? word(sums, a, b, 2)                                                               \
               : word(sums, a, b, 3))

INLINE vreal v_fma_lane(vreal a, vreal b, size_t lane, vreal c) {
  return BY_LANE(vfmaq_laneq_f32, c, a, b, lane);
}
#endif

/* Without byte dot products, integers do no more in an instruction than floats. */
#ifdef ES_BYTE_DOTS
#define SIMD_DOTS
#define DOT_OFFSET 0

typedef vbits vdots;
typedef uint8_t dot_item;
INLINE vdots v_dot_lane(vbits a, vbits b, size_t lane, vdots sums) {
  return BY_LANE(vdotq_laneq_u32, sums, (uint8x16_t)a, (uint8x16_t)b, lane);
}
#endif
INLINE vreal v_max_magnitude(vreal a, vreal b) { return v_max(vabsq_f32(a), b); }
INLINE vreal v_from_signed(vbits bits) { return vcvtq_f32_s32((int32x4_t)bits); }

#define SIMD_CODECS

INLINE vreal v_load_float16(const void *p) { return vcvt_f32_f16((float16x4_t)vld1_u8(p)); }
INLINE vreal v_load_bfloat16(const void *p) {
  return (vreal)vshll_n_u16((uint16x4_t)vld1_u8(p), 16);
}
INLINE vreal v_load_int8(const void *p) {
  return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)load_word(p)))));
}
INLINE vreal v_load_uint8(const void *p) {
  return vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(load_word(p)))));
}
INLINE vreal v_load_int16(const void *p) { return vcvtq_f32_s32(vmovl_s16((int16x4_t)vld1_u8(p))); }

/* To the nearest int16_t, with NaN as the lowest. */
INLINE int16x4_t round_steps(vreal v) {
#ifdef __aarch64__
  return vqmovn_s32(vcvtnq_s32_f32(vmaxnmq_f32(v, v_set(INT16_MIN))));
#else
  /* armv7 converts only toward zero, but its NaNs are all positive, so their bits are high. */
  return vqmovn_s32(vqsubq_s32((int32x4_t)v_set(ROUNDER), (int32x4_t)(v_set(ROUNDER) - v)));
#endif
}
INLINE uint8x8_t round_to_bytes(vreal low, vreal high, bool is_signed) {
  int16x8_t steps = vcombine_s16(round_steps(low), round_steps(high));
  return is_signed ? (uint8x8_t)vqmovn_s16(steps) : vqmovun_s16(steps);
}

INLINE void v_store_float16(void *p, vreal v) { vst1_u8(p, (uint8x8_t)vcvt_f16_f32(v)); }
INLINE void v_store_bfloat16(void *p, vreal v) {
  vbits bits = (vbits)v_select(v_equal(v, v), v, v_set(NAN));
  vst1_u8(p, (uint8x8_t)vaddhn_u32(bits + (bits >> 16 & 1), vdupq_n_u32(0x7fff)));
}
INLINE void v_store_int8(void *p, vreal v) { store_word(p, round_to_bytes(v, v, true)); }
INLINE void v_store_uint8(void *p, vreal v) { store_word(p, round_to_bytes(v, v, false)); }
INLINE void v_store_int16(void *p, vreal v) { vst1_u8(p, (uint8x8_t)round_steps(v)); }
INLINE void v_store_bytes(void *p, const vreal v[BUNDLE], bool is_signed) {
  vst1q_u8(
      p, vcombine_u8(round_to_bytes(v[0], v[1], is_signed), round_to_bytes(v[2], v[3], is_signed)));
}

#define SIMD_TRANSPOSES

INLINE void v_load_pairs(const real *p, vreal v[2]) {
  float32x4x2_t columns = vld2q_f32(p);
  EACH (i, 2) v[i] = columns.val[i];
}
INLINE void v_store_pairs(real *p, const vreal v[2]) {
  vst2q_f32(p, ((float32x4x2_t){{v[0], v[1]}}));
}
INLINE void v_load_triples(const real *p, vreal v[3]) {
  float32x4x3_t columns = vld3q_f32(p);
  EACH (i, 3) v[i] = columns.val[i];
}
INLINE void v_store_triples(real *p, const vreal v[3]) {
  vst3q_f32(p, ((float32x4x3_t){{v[0], v[1], v[2]}}));
}

INLINE void transpose_four(const vreal from[4], vreal to[4]) {
  float32x4x2_t even = vzipq_f32(from[0], from[2]), odd = vzipq_f32(from[1], from[3]);
  EACH (i, 4) to[i] = vzipq_f32(even.val[i / 2], odd.val[i / 2]).val[i % 2];
}
INLINE void v_load_quads(const real *p, size_t stride, vreal v[4]) {
  if (__builtin_constant_p(stride) && stride == 4) {
    float32x4x4_t columns = vld4q_f32(p);
    EACH (i, 4) v[i] = columns.val[i];
    return;
  }
  EACH (i, 4) v[i] = v_load(p + i * stride);
  transpose_four(v, v);
}
INLINE void v_store_quads(real *p, size_t stride, const vreal v[4]) {
  if (__builtin_constant_p(stride) && stride == 4) {
    vst4q_f32(p, ((float32x4x4_t){{v[0], v[1], v[2], v[3]}}));
    return;
  }
  vreal rows[4];
  transpose_four(v, rows);
  EACH (i, 4) v_store(p + i * stride, rows[i]);
}

INLINE void v_store_sums(real *p, const vreal v[4]) {
  v_store(p, vpaddq_f32(vpaddq_f32(v[0], v[1]), vpaddq_f32(v[2], v[3])));
}

typedef uint8x16_t vbytes;

INLINE vbytes vb_set(uint8_t value) { return vdupq_n_u8(value); }
INLINE vbytes vb_max(vbytes a, vbytes b) { return vmaxq_u8(a, b); }
INLINE vbytes vb_max_signed(vbytes a, vbytes b) {
  return (vbytes)vmaxq_s8((int8x16_t)a, (int8x16_t)b);
}
INLINE uint8_t vb_reduce_max(vbytes v) { return vmaxvq_u8(v); }
INLINE vbytes vb_high_nibbles(vbytes v) { return vshrq_n_u8(v, 4); }
INLINE vbytes vb_subtract_saturated(vbytes a, vbytes b) { return vqsubq_u8(a, b); }
INLINE vbytes vb_equal(vbytes a, vbytes b) { return vceqq_u8(a, b); }
INLINE vbytes vb_greater_signed(vbytes a, vbytes b) { return vcgtq_s8((int8x16_t)a, (int8x16_t)b); }
INLINE vbytes vb_round(const vreal v[BUNDLE]) {
  uint16x8_t words[BUNDLE];
  EACH (i, BUNDLE) words[i] = (uint16x8_t)(v[i] + v_set(ROUNDER));
  return vuzpq_u8((vbytes)vuzpq_u16(words[0], words[1]).val[0],
                  (vbytes)vuzpq_u16(words[2], words[3]).val[0])
      .val[0];
}
INLINE unsigned vb_count(vbytes m) { return (uint8_t)-vaddvq_u8(m); }
INLINE vbytes vb_shuffle(const uint8_t entries[16], vbytes index) {
  return vqtbl1q_u8(vld1q_u8(entries), index);
}

#define SIMD_SHORTS

INLINE vbytes vb_shift_right(vbytes v, unsigned bits) {
  return vshlq_u8(v, vdupq_n_s8(-(int8_t)bits));
}
INLINE vbytes vb_shuffle_or_zero(const uint8_t entries[16], vbytes index) {
  return vb_shuffle(entries, index);
}
#ifdef __aarch64__
#define PAGE 64
typedef uint8x16x4_t vpage;
INLINE vpage vb_load_page(const uint8_t *p) { return vld1q_u8_x4(p); }
INLINE vbytes vb_look_up(vpage page, vbytes index) { return vqtbl4q_u8(page, index); }
#else
#define PAGE 16
typedef vbytes vpage;
INLINE vpage vb_load_page(const uint8_t *p) { return vld1q_u8(p); }
INLINE vbytes vb_look_up(vpage page, vbytes index) { return vqtbl1q_u8(page, index); }
#endif
INLINE vbytes vs_max(vbytes a, vbytes b) { return (vbytes)vmaxq_s16((int16x8_t)a, (int16x8_t)b); }
INLINE vbytes vs_min(vbytes a, vbytes b) { return (vbytes)vminq_s16((int16x8_t)a, (int16x8_t)b); }
INLINE vbytes vs_multiply_high(vbytes a, vbytes b) {
  return (vbytes)vqrdmulhq_s16((int16x8_t)a, (int16x8_t)b);
}
typedef int32x4_t vs_sums;
INLINE vs_sums vs_dot(vbytes a, vbytes b, vs_sums sums) {
  const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
  return vmlal_high_s16(vmlal_s16(sums, vget_low_s16(x), vget_low_s16(y)), x, y);
}

#define SIMD_BYTE_PARTS

INLINE vbytes vb_load_parts(const uint8_t *p, size_t apart) { return (void)apart, vld1q_u8(p); }
INLINE void vb_store_parts(uint8_t *p, size_t apart, vbytes v) { (void)apart, vst1q_u8(p, v); }
INLINE vbytes vb_zip_low(vbytes a, vbytes b) { return vzipq_u8(a, b).val[0]; }
INLINE vbytes vb_zip_high(vbytes a, vbytes b) { return vzipq_u8(a, b).val[1]; }

/* One plane for each byte of the floats, since a `tbl` over one register is the only fast one. */
typedef struct vtable {
  vbytes planes[4];
} vtable;

INLINE vtable v_table(const float entries[16]) {
  uint8x16x4_t planes = vld4q_u8((const uint8_t *)entries);
  return (vtable){{planes.val[0], planes.val[1], planes.val[2], planes.val[3]}};
}
INLINE void v_lookup(const vtable *table, vbytes index, vreal v[BUNDLE]) {
  vbytes b[4];
  EACH (i, 4) b[i] = vqtbl1q_u8(table->planes[i], index);
  uint8x16x2_t low = vzipq_u8(b[0], b[1]), high = vzipq_u8(b[2], b[3]);
  EACH (half, 2) {
    uint16x8x2_t words = vzipq_u16((uint16x8_t)low.val[half], (uint16x8_t)high.val[half]);
    EACH (i, 2) v[2 * half + i] = (vreal)words.val[i];
  }
}
INLINE vbytes vb_arrange(vbytes index) { return index; }

#endif
