/* The vocabulary of lanes.h on Helium's integer half. */
#include <arm_mve.h>

#define ES_LANES 4
#define ES_BYTE_LANES 16

typedef uint32x4_t vint;

/* Whether a word can do without a predicate. */
ES_INLINE bool vi_is_whole(size_t count) {
  return __builtin_constant_p(count) && count == ES_LANES;
}

ES_INLINE vint vi_set(int32_t value) { return vdupq_n_u32((uint32_t)value); }
ES_INLINE int32_t vi_first(vint v) { return (int32_t)vgetq_lane_u32(v, 0); }
ES_INLINE vint vi_lane_numbers(void) { return vidupq_n_u32(0, 1); }

ES_INLINE vint vi_load_bytes(const uint8_t *p, size_t count) {
  return vi_is_whole(count) ? vldrbq_u32(p) : vldrbq_z_u32(p, vctp32q(count));
}
ES_INLINE void vi_store_bytes(uint8_t *p, vint v, size_t count) {
  vi_is_whole(count) ? vstrbq_u32(p, v) : vstrbq_p_u32(p, v, vctp32q(count));
}

/* Helium faults on a short at an odd address, so each half of a lane takes one of its bytes. */
ES_INLINE vint vi_load_shorts(const uint8_t *p, size_t count) {
  const int8_t *bytes = (const int8_t *)p;
  const int32x4_t halves =
      (int32x4_t)(vi_is_whole(count) ? vldrbq_s16(bytes) : vldrbq_z_s16(bytes, vctp32q(count)));
  return (vint)vsliq_n_s32(halves, vshrq_n_s32(halves, 16), 8);
}
ES_INLINE void vi_store_shorts(uint8_t *p, vint v, size_t count) {
  const uint16x8_t halves = (uint16x8_t)vsliq_n_u32(v, v, 8);
  vi_is_whole(count) ? vstrbq_u16(p, halves) : vstrbq_p_u16(p, halves, vctp32q(count));
}

ES_INLINE vint vi_load(const uint32_t *p) { return vldrwq_u32(p); }
ES_INLINE void vi_store(uint32_t *p, vint v) { vstrwq_u32(p, v); }

ES_INLINE vint vi_gather(const uint32_t *table, vint index, size_t count) {
  return vi_is_whole(count) ? vldrwq_gather_shifted_offset_u32(table, index)
                            : vldrwq_gather_shifted_offset_z_u32(table, index, vctp32q(count));
}
ES_INLINE vint vi_gather_shorts(const int16_t *table, vint index, size_t count) {
  return (vint)(vi_is_whole(count)
                    ? vldrhq_gather_shifted_offset_s32(table, index)
                    : vldrhq_gather_shifted_offset_z_s32(table, index, vctp32q(count)));
}

ES_INLINE vint vi_max(vint v, int32_t low) {
  return (vint)vmaxq_s32((int32x4_t)v, vdupq_n_s32(low));
}
ES_INLINE vint vi_min(vint v, int32_t high) {
  return (vint)vminq_s32((int32x4_t)v, vdupq_n_s32(high));
}
ES_INLINE vint vi_saturate_short(vint v) { return (vint)vqmovnbq_s32((int16x8_t)v, (int32x4_t)v); }
ES_INLINE vint vi_select_zero(vint a, vint x, vint y) {
  return vpselq_u32(x, y, vcmpeqq_n_u32(a, 0));
}
ES_INLINE vint vi_clear_negative(vint a, vint v) {
  return vbicq_u32(v, (vint)vshrq_n_s32((int32x4_t)a, 31));
}

ES_INLINE vint vi_add(vint v, int32_t n) { return vaddq_n_u32(v, (uint32_t)n); }
ES_INLINE vint vi_shift(vint v, int bits) { return vshlq_r_u32(v, -bits); }
ES_INLINE vint vi_shift_rounded(vint v, int bits) { return vrshlq_n_u32(v, -bits); }
ES_INLINE vint vi_shift_signed(vint v, int bits) { return (vint)((int32x4_t)v >> bits); }

ES_INLINE vint vi_high_product(vint a, vint b) { return vmulhq_u32(a, b); }
ES_INLINE vint vi_multiply_add(vint a, vint b, int32_t n) {
  if (__builtin_constant_p(n) && n == 0) return (vint)vqrdmulhq_s32((int32x4_t)a, (int32x4_t)b);
  return (vint)vqrdmlashq_n_s32((int32x4_t)a, (int32x4_t)b, n);
}
ES_INLINE vint vi_times(vint v, es_factor factor, int32_t n) {
  vint product = (vint)vqrdmulhq_n_s32((int32x4_t)v, factor.fraction >> 1);
  if (!__builtin_constant_p(factor.whole) || factor.whole)
    product = vmlaq_n_u32(product, v, (uint32_t)factor.whole);
  return __builtin_constant_p(n) && n == 0 ? product : vi_add(product, n);
}
/* Adds v * (m / 2^31 - 1), or 0. gcc 12 spends more than this on a predicate, and given intrinsics
 * it makes every bit's mask first, and spills them. */
#define vi_times_unless(v, x, bit, m)                                                              \
  __extension__({                                                                                  \
    vint product = (v), chosen;                                                                    \
    __asm__("vshl.i32 %q1, %q2, %3\n vshr.s32 %q1, %q1, #31\n"                                     \
            "vbic %q1, %q0, %q1\n vqrdmlah.s32 %q0, %q1, %4"                                       \
            : "+w"(product), "=&w"(chosen)                                                         \
            : "w"(x), "n"(31 - (bit)), "r"((m) + INT32_MIN));                                      \
    product;                                                                                       \
  })

ES_INLINE int32_t vi_reduce_max(int32_t maximum, vint v, size_t count) {
  return vi_is_whole(count) ? vmaxvq_s32(maximum, (int32x4_t)v)
                            : vmaxvq_p_s32(maximum, (int32x4_t)v, vctp32q(count));
}
ES_INLINE uint64_t vi_reduce_sum(uint64_t sum, vint v, size_t count) {
  return vi_is_whole(count) ? vaddlvaq_u32(sum, v) : vaddlvaq_p_u32(sum, v, vctp32q(count));
}
ES_INLINE int32_t vi_total(vint v, size_t count) {
  return vi_is_whole(count) ? vaddvq_s32((int32x4_t)v) : vaddvq_p_s32((int32x4_t)v, vctp32q(count));
}

ES_INLINE uint32_t es_reduce_bytes(uint32_t maximum, const uint8_t *p, uint32_t flip,
                                   size_t count) {
  const uint8x16_t flips = vdupq_n_u8((uint8_t)flip);
  if (__builtin_constant_p(count) && count == ES_BYTE_LANES)
    return vmaxvq_u8((uint8_t)maximum, vldrbq_u8(p) ^ flips);
  const mve_pred16_t some = vctp8q(count);
  return vmaxvq_p_u8((uint8_t)maximum, vldrbq_z_u8(p, some) ^ flips, some);
}
