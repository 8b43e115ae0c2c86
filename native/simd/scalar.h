/* The vocabulary of simd.h with one lane, for any processor. */
#define LANES 1
#define BUNDLE 1

typedef real vreal;
typedef real_bits vbits;
typedef bool vmask;

INLINE vreal v_set(real value) { return value; }
INLINE vreal v_load(const void *p) {
  real value;
  memcpy(&value, p, sizeof value);
  return value;
}
INLINE void v_store(void *p, vreal v) { memcpy(p, &v, sizeof v); }

#if ES_REAL_BITS == 32 && defined(__FP_FAST_FMAF)
INLINE vreal v_fma(vreal a, vreal b, vreal c) { return fmaf(a, b, c); }
#elif ES_REAL_BITS == 64 && defined(__FP_FAST_FMA)
INLINE vreal v_fma(vreal a, vreal b, vreal c) { return fma(a, b, c); }
#else
INLINE vreal v_fma(vreal a, vreal b, vreal c) { return a * b + c; }
#endif
INLINE vreal v_fms(vreal a, vreal b, vreal c) { return v_fma(a, b, -c); }
INLINE vreal v_max(vreal a, vreal b) { return a > b ? a : b; }
INLINE vreal v_max_magnitude(vreal a, vreal b) { return isnan(a) ? a : v_max(v_max(a, -a), b); }
INLINE vreal v_min(vreal a, vreal b) { return a < b ? a : b; }

INLINE vmask v_equal(vreal a, vreal b) { return a == b; }
INLINE vmask v_less(vreal a, vreal b) { return a < b; }
INLINE vreal v_select(vmask m, vreal a, vreal b) { return m ? a : b; }
INLINE vreal v_clear(vmask m, vreal a) { return m ? 0 : a; }
INLINE vbits v_tally(vbits counts, vmask m) { return counts + m; }
INLINE unsigned v_count(vmask m) { return m; }
INLINE bool v_any(vmask m) { return m; }
INLINE vmask v_zero_bytes(const uint8_t *p) { return !*p; }

INLINE real v_reduce_max(vreal v) { return v; }
INLINE real v_reduce_sum(vreal v) { return v; }

#if ES_REAL_BITS == 32
INLINE vreal v_from_signed(vbits bits) { return (float)(int32_t)bits; }

typedef uint8_t vbytes;
typedef struct vtable {
  float entries[16];
} vtable;

INLINE vbytes vb_set(uint8_t value) { return value; }
INLINE vbytes vb_max(vbytes a, vbytes b) { return a > b ? a : b; }
INLINE vbytes vb_max_signed(vbytes a, vbytes b) { return (int8_t)a > (int8_t)b ? a : b; }
INLINE uint8_t vb_reduce_max(vbytes v) { return v; }
INLINE vbytes vb_high_nibbles(vbytes v) { return v >> 4; }
INLINE vbytes vb_subtract_saturated(vbytes a, vbytes b) { return a > b ? a - b : 0; }
INLINE vbytes vb_equal(vbytes a, vbytes b) { return a == b ? 255 : 0; }
INLINE vbytes vb_greater_signed(vbytes a, vbytes b) { return (int8_t)a > (int8_t)b ? 255 : 0; }
INLINE vbytes vb_round(const vreal v[BUNDLE]) { return (vbytes)(int32_t)(v[0] + ROUNDER); }
INLINE unsigned vb_count(vbytes m) { return m & 1; }
INLINE vbytes vb_shuffle(const uint8_t entries[16], vbytes index) { return entries[index]; }
INLINE vbytes vb_arrange(vbytes index) { return index; }

INLINE vtable v_table(const float entries[16]) {
  vtable table;
  memcpy(table.entries, entries, sizeof table.entries);
  return table;
}
INLINE void v_lookup(const vtable *table, vbytes index, vreal v[BUNDLE]) {
  v[0] = index < 16 ? table->entries[index] : 0;
}
#endif
