/* Per-tensor 8-bit rows never evaluate exp. An entry lies one of 256 distances k below its row's
 * pivot, and both exp(-gain * k) and gain * k split into a table for each nibble of k. */
#include "passes.h"

#if ES_REAL_BITS == 32

#define BYTES BUNDLE_LANES

/* As in passes.c, a row's tail is its last BYTES elements, which overlap the vector before. */

INLINE uint8_t largest_byte(const uint8_t *x, size_t n, vbytes flip) {
  vbytes best = vb_load(x + n - BYTES) ^ flip, other = best;
  size_t i = 0;
  for (; i + 2 * BYTES <= n; i += 2 * BYTES) {
    best = vb_max(best, vb_load(x + i) ^ flip);
    other = vb_max(other, vb_load(x + i + BYTES) ^ flip);
  }
  if (i + BYTES < n) best = vb_max(best, vb_load(x + i) ^ flip);
  return vb_reduce_max(vb_max(best, other));
}

/* What a pass does with the terms. An 8-bit log-softmax is too coarse to need the exact rest. */
typedef enum use { KEEP, TOTAL, REST } use;

/* Adds the terms of one vector of distances to `chains`, less those that `skip` marks. */
INLINE void add_byte_terms(use how, const byte_tables *t, vbytes k, vbytes skip, real *kept,
                           vreal chains[BUNDLE], unsigned *winners) {
  if (how == KEEP) k = vb_arrange(k), skip = vb_arrange(skip);
  if (how == REST) {
    vbytes wins = vb_equal(k | skip, vb_set(0));
    *winners += vb_count(wins);
    skip |= wins;
  }
  vreal high[BUNDLE], low[BUNDLE];
  v_lookup(&t->high, vb_high_nibbles(k), high);
  v_lookup(&t->low, (k & 15) | skip, low);
  if (how != KEEP)
    EACH (u, BUNDLE) chains[u] = v_fma(high[u], low[u], chains[u]);
  else
    EACH (u, BUNDLE) {
      v_store(kept + u * LANES, high[u] * low[u]);
      chains[u] += high[u] * low[u];
    }
}

/* 255 in the first `count` bytes. */
INLINE vbytes first_bytes(size_t count) {
  uint8_t ramp[BYTES];
  for (size_t i = 0; i < BYTES; i++) ramp[i] = (uint8_t)i;
  return vb_greater_signed(vb_set((uint8_t)count), vb_load(ramp));
}

INLINE void measure(use how, const passes *p, const span *s, const uint8_t *x) {
  const byte_tables t = p->bytes;
  const size_t n = s->length, rows = s->rows, whole = n - n % BYTES;
  const vbytes flip = vb_set(t.flip), repeated = first_bytes(-n % BYTES);
  real *pivots = s->pivots, *sums = s->sums, *kept = s->kept;
  for (size_t r = 0; r < rows; r++) pivots[r] = largest_byte(x + r * n, n, flip) - t.bias;
  for (size_t r = 0; r < rows; r++, x += n) {
    const vbytes pivot = vb_set((uint8_t)(pivots[r] + t.bias));
    unsigned winners = 0;
    vsum sum = {0};
    vreal chains[BUNDLE] = {0};
    /* The tail goes first, so that the terms before it overwrite the zeros that it keeps. */
    if (whole < n)
      add_byte_terms(how, &t, pivot - (vb_load(x + n - BYTES) ^ flip), repeated,
                     how == KEEP ? kept + r * n + n - BYTES : NULL, chains, &winners);
    for (size_t i = 0; i < whole;) {
      /* An 8-bit result cannot see the drift of a longer chain. */
      const size_t stop = es_min(whole, i + (how == TOTAL ? 16 : 1) * CHAIN_LENGTH * BYTES);
      for (; i < stop; i += BYTES)
        add_byte_terms(how, &t, pivot - (vb_load(x + i) ^ flip), vb_set(0),
                       how == KEEP ? kept + r * n + i : NULL, chains, &winners);
      sum = v_sum_add(sum, v_add_each(BUNDLE, chains));
      EACH (u, BUNDLE) chains[u] = v_set(0);
    }
    sums[r] = v_reduce_sum(sum.total) + (how == KEEP ? 0 : (real)winners - 1);
  }
}

static void measure_bytes(const passes *p, const span *s, const void *x, lookahead next) {
  (void)next; /* a byte stream is slow enough for the hardware's own prefetching */
  if (s->kept)
    measure(KEEP, p, s, x);
  else
    measure(REST, p, s, x);
}

static void measure_bytes_coarsely(const passes *p, const span *s, const void *x, lookahead next) {
  (void)next;
  measure(TOTAL, p, s, x);
}

/* floor(start - gain * k), saturated at 0, in 8.8 fixed point with a vector for each byte. The
 * three roundings to 1/256 cost 0.006 of a step. Fractions carry a bias of 128 for the signed
 * compares. */
INLINE vbytes descend(const byte_tables *t, vbytes k, vbytes start_whole, vbytes start_fraction) {
  const vbytes high = vb_high_nibbles(k), low = k & 15;
  const vbytes part = vb_shuffle(t->fraction[0], high),
               fraction = part + vb_shuffle(t->fraction[1], low);
  const vbytes borrows =
      vb_set(0) - vb_greater_signed(part, fraction) - vb_greater_signed(fraction, start_fraction);
  vbytes y = vb_subtract_saturated(start_whole, vb_shuffle(t->whole[0], high));
  return vb_subtract_saturated(vb_subtract_saturated(y, vb_shuffle(t->whole[1], low)), borrows);
}

/* Log-softmax from 8 bits to 8 bits, without leaving them. */
static void emit_log_bytes(const passes *p, const span *s, const real *log_sums, const void *from,
                           void *to) {
  const byte_tables t = p->bytes;
  const size_t n = s->length, rows = s->rows;
  const vbytes flip = vb_set(t.flip), output_flip = vb_set(p->output_flip);
  const real zero = p->output_zero + p->output_flip + 0.5f, scale = p->output_gain;
  const uint8_t *x = from;
  uint8_t *y = to;
  for (size_t r = 0; r < rows; r++, x += n, y += n) {
    const real steps = zero - log_sums[r] * scale;
    const unsigned start = steps > 0 ? (unsigned)(steps * 256 + 0.5f) : 0;
    const vbytes whole = vb_set((uint8_t)(start >> 8)), fraction = vb_set((uint8_t)(start ^ 128));
    const vbytes pivot = vb_set((uint8_t)(s->pivots[r] + t.bias));
    const vbytes last = descend(&t, pivot - (vb_load(x + n - BYTES) ^ flip), whole, fraction);
    for (size_t i = 0; i + BYTES < n; i += BYTES)
      vb_store(y + i, descend(&t, pivot - (vb_load(x + i) ^ flip), whole, fraction) ^ output_flip);
    vb_store(y + n - BYTES, last ^ output_flip);
  }
}

static void fill_tables(byte_tables *t, double gain, double output_scale) {
  float entries[2][16];
  for (int nibble = 0; nibble < 2; nibble++)
    for (int i = 0; i < 16; i++) {
      const double z = gain * (nibble ? i : 16 * i), steps = 256 * z / output_scale + 0.5;
      const unsigned fixed = steps < UINT16_MAX ? (unsigned)steps : UINT16_MAX;
      entries[nibble][i] = (float)exp(-z);
      t->whole[nibble][i] = (uint8_t)(fixed >> 8);
      t->fraction[nibble][i] = (uint8_t)(nibble ? fixed : fixed ^ 128);
    }
  t->high = v_table(entries[0]);
  t->low = v_table(entries[1]);
}

void prepare_byte_passes(const es_plan *plan, passes *p) {
  const es_tensor_info *in = &plan->input, *out = &plan->output;
  const double beta = plan->descriptor.beta;
  if (es_type_size(in->type) != 1 || !beta || plan->descriptor.length < BYTES) return;
  fill_tables(&p->bytes, input_gain(plan), out->scale);
  p->bytes.flip = (in->type == ES_INT8 ? 128 : 0) ^ (beta < 0 ? 255 : 0);
  p->bytes.bias = (real)(beta < 0 ? es_type_max(in->type) : -es_type_min(in->type));
  p->measure = measure_bytes;
  if (plan->descriptor.op != ES_LOG_SOFTMAX || es_type_size(out->type) != 1 || out->channels)
    return;
  p->output_flip = out->type == ES_INT8 ? 128 : 0;
  p->emit_log = emit_log_bytes;
  if (out->scale >= 1.0 / 64) p->measure = measure_bytes_coarsely;
}

#else

void prepare_byte_passes(const es_plan *plan, passes *p) { (void)plan, (void)p; }

#endif
