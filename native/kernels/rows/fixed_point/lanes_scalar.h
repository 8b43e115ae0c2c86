/* The vocabulary of lanes.h with one lane, for any processor. */
#define ES_LANES 1
#define ES_BYTE_LANES 1

typedef uint32_t vint;

ES_INLINE vint vi_set(int32_t value) { return (vint)value; }
ES_INLINE int32_t vi_first(vint v) { return (int32_t)v; }
ES_INLINE vint vi_lane_numbers(void) { return 0; }

ES_INLINE vint vi_load_bytes(const uint8_t *p, size_t count) { return (void)count, *p; }
ES_INLINE vint vi_load_shorts(const uint8_t *p, size_t count) {
  int16_t value;
  memcpy(&value, p, sizeof value);
  return (void)count, (vint)value;
}
ES_INLINE void vi_store_bytes(uint8_t *p, vint v, size_t count) { (void)count, *p = (uint8_t)v; }
ES_INLINE void vi_store_shorts(uint8_t *p, vint v, size_t count) {
  (void)count, memcpy(p, &(uint16_t){(uint16_t)v}, 2);
}
ES_INLINE vint vi_load(const uint32_t *p) { return *p; }
ES_INLINE void vi_store(uint32_t *p, vint v) { *p = v; }

ES_INLINE vint vi_gather(const uint32_t *table, vint index, size_t count) {
  return (void)count, table[index];
}
ES_INLINE vint vi_gather_shorts(const int16_t *table, vint index, size_t count) {
  return (void)count, (vint)table[index];
}

ES_INLINE vint vi_max(vint v, int32_t low) { return (vint)((int32_t)v > low ? (int32_t)v : low); }
ES_INLINE vint vi_min(vint v, int32_t high) {
  return (vint)((int32_t)v < high ? (int32_t)v : high);
}
ES_INLINE vint vi_saturate_short(vint v) {
#if ES_HAVE_DSP
  __asm__("ssat %0, #16, %1" : "=r"(v) : "r"(v));
  return v;
#else
  return vi_min(vi_max(v, INT16_MIN), INT16_MAX);
#endif
}
ES_INLINE vint vi_select_zero(vint a, vint x, vint y) { return a ? y : x; }
ES_INLINE vint vi_clear_negative(vint a, vint v) { return (int32_t)a < 0 ? 0 : v; }

ES_INLINE vint vi_add(vint v, int32_t n) { return v + (vint)n; }
ES_INLINE vint vi_shift(vint v, int bits) { return v >> bits; }
ES_INLINE vint vi_shift_rounded(vint v, int bits) { return (v + (1u << bits >> 1)) >> bits; }
ES_INLINE vint vi_shift_signed(vint v, int bits) { return (vint)((int32_t)v >> bits); }

ES_INLINE vint vi_high_product(vint a, vint b) { return (vint)((uint64_t)a * b >> 32); }
ES_INLINE vint vi_multiply_add(vint a, vint b, int32_t n) {
  return (vint)es_add_product(n, (int32_t)(2 * a), (int32_t)b);
}
ES_INLINE vint vi_times(vint v, es_factor factor, int32_t n) {
  if (sizeof(size_t) == 8) { /* one multiplication holds both parts */
    const uint64_t both = ((uint64_t)factor.whole << 32) + (uint64_t)factor.fraction;
    return (vint)(((uint64_t)(int32_t)v * both + (((uint64_t)n << 32) + 0x80000000)) >> 32);
  }
  return (vint)es_add_product((int32_t)vi_add(v * (vint)factor.whole, n), (int32_t)v,
                              factor.fraction);
}
#define vi_times_unless(v, x, bit, m) ((x) >> (bit) & 1 ? (v) : vi_times(v, es_factor_of(m, 0), 0))

ES_INLINE int32_t vi_reduce_max(int32_t maximum, vint v, size_t count) {
  return (void)count, (int32_t)vi_max(v, maximum);
}
ES_INLINE uint64_t vi_reduce_sum(uint64_t sum, vint v, size_t count) {
  return (void)count, sum + v;
}
ES_INLINE int32_t vi_total(vint v, size_t count) { return (void)count, (int32_t)v; }

ES_INLINE uint32_t es_reduce_bytes(uint32_t maximum, const uint8_t *p, uint32_t flip,
                                   size_t count) {
  return (void)count, (*p ^ flip) > maximum ? *p ^ flip : maximum;
}
