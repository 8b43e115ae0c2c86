/* The second pass from 8 bits to 8 bits. An entry's output depends only on its gap, so each row
 * makes tables of its own and looks its outputs up. A tail is read first and written last, so that
 * working in place is safe. */
#include "bytes.h"

/* 8.8 fixed point for each value of a nibble. Fractions are offset by 128, since compares are
 * signed. */
typedef struct nibble_steps {
  uint8_t whole[BYTES < 16 ? 16 : BYTES], fraction[BYTES < 16 ? 16 : BYTES];
} nibble_steps;

/* floor(high - low), saturated at 0. */
INLINE vbytes log_steps(const nibble_steps *high, const nibble_steps *low, vbytes gaps) {
  const vbytes h = vb_high_nibbles(gaps), l = gaps & 15;
  const vbytes borrow =
      vb_greater_signed(vb_shuffle(low->fraction, l), vb_shuffle(high->fraction, h));
  return vb_subtract_saturated(vb_shuffle(high->whole, h), vb_shuffle(low->whole, l) - borrow);
}

/* An output is floor(start - gain * gap), where `start` is the maximum's own in steps. The
 * roundings of `start` and of the two nibbles' steps cost 0.006 of a step. */
void write_log_bytes(const passes *p, const batch *b, const real *log_sums, const void *from,
                     void *to) {
  const size_t n = b->length, rows = b->rows;
  const vbytes output_flip = vb_set(p->output_flip);
  const real zero = p->output_zero + p->output_flip + 0.5f, scale = p->output_gain;
  /* The stored maximum less an entry, and wrapping, gives its gap. For a negative beta, one below
   * it gives each gap with its bits inverted. */
  const bool falling = p->bytes.flip & 1;
  nibble_steps high, low;
  for (size_t i = 0; i < 16; i += BYTES) {
    const vbytes nibbles = ((byte_numbers() + (uint8_t)i) & 15) ^ vb_set(falling ? 15 : 0);
    vb_store(high.whole + i, vb_shuffle(p->bytes.whole[0], nibbles));
    vb_store(high.fraction + i, vb_shuffle(p->bytes.fraction[0], nibbles));
    vb_store(low.whole + i, vb_shuffle(p->bytes.whole[1], nibbles));
    vb_store(low.fraction + i, vb_shuffle(p->bytes.fraction[1], nibbles) ^ 128);
  }
  uint32_t starts[MAX_BATCH], origins[MAX_BATCH]; /* in their low bits */
  EACH_VECTOR (r, rows) {
    v_store(starts + r, v_from_bits(log_starts(v_load(log_sums + r), scale, zero) ^ 128));
    const vbits maxima = v_bits(v_load(b->maxima + r) + v_set(p->bytes.offset + ROUNDER));
    v_store(origins + r, v_from_bits((maxima ^ p->bytes.flip) - (uint32_t)falling));
  }
  for (size_t r = 0; r < rows; r++) {
    const uint8_t *x = (const uint8_t *)from + r * n;
    uint8_t *y = (uint8_t *)to + r * n;
    const vbytes origin = vb_set((uint8_t)origins[r]), whole = vb_set((uint8_t)(starts[r] >> 8)),
                 fraction = vb_set((uint8_t)starts[r]);
    nibble_steps left; /* of `start`, after the high nibble */
    for (size_t i = 0; i < 16; i += BYTES) {
      const vbytes part = vb_load(high.fraction + i), borrow = vb_greater_signed(part, fraction);
      vb_store(left.whole + i, vb_subtract_saturated(whole, vb_load(high.whole + i) - borrow));
      vb_store(left.fraction + i, (fraction - part) ^ 128);
    }
    const uint8_t *const tail = x + n - BYTES;
    const vbytes last = log_steps(&left, &low, origin - vb_load(tail));
    for (const uint8_t *end = x + (n - 1) / STRIDE * STRIDE; x != end;) {
      vbytes v[4];
      vb_read_four(&x, v);
      EACH (u, 4) v[u] = log_steps(&left, &low, origin - v[u]) ^ output_flip;
      vb_write_four(&y, v);
    }
    for (; x < tail; x += BYTES, y += BYTES)
      vb_store(y, log_steps(&left, &low, origin - vb_load(x)) ^ output_flip);
    vb_store((uint8_t *)to + (r + 1) * n - BYTES, last ^ output_flip);
  }
}

#ifdef SIMD_SHORTS

#define SHORTEST_ROW 80 /* in shorter ones the table costs more than it saves */

/* More pages than these take longer than floats. Rows so long seldom need them: where the terms
 * fall slowly, the total is large. */
#define MOST_PAGES 8
#define LONG_ROW 512

/* As stored. Less an entry, and wrapping, it gives the gap for signed and unsigned bytes alike. */
INLINE uint8_t stored_maximum(const passes *p, const batch *b, size_t row) {
  return (uint8_t)(b->maxima[row] + p->bytes.offset) ^ p->bytes.flip;
}

/* Looks up `count` vectors of gaps in the first `reach` steps, which are followed by zeros. */
INLINE void look_up(size_t count, vpage first, const uint8_t *steps, size_t reach, vbytes maximum,
                    const uint8_t *x, vbytes found[]) {
  vbytes gaps[4];
  EACH (u, count) gaps[u] = maximum - vb_load(x + u * BYTES);
  EACH (u, count) found[u] = vb_look_up(first, gaps[u]);
  for (size_t at = PAGE; at < reach; at += PAGE) {
    const vpage page = vb_load_page(steps + at);
    EACH (u, count) found[u] |= vb_look_up(page, gaps[u] -= PAGE);
  }
}

INLINE void look_up_row(const uint8_t *steps, size_t reach, vbytes maximum, vbytes output_flip,
                        const uint8_t *x, uint8_t *y, size_t n) {
  const vpage first = vb_load_page(steps);
  const size_t whole = n - n % STRIDE, tail = n - BYTES;
  vbytes found[4], last = vb_set(0);
  if (whole < n) look_up(1, first, steps, reach, maximum, x + tail, &last);
  for (size_t i = 0; i < whole; i += STRIDE) {
    look_up(4, first, steps, reach, maximum, x + i, found);
    EACH (u, 4) vb_store(y + i + u * BYTES, found[u] ^ output_flip);
  }
  if (whole == n) return;
  for (size_t i = whole; i < tail; i += BYTES) {
    look_up(1, first, steps, reach, maximum, x + i, found);
    vb_store(y + i, found[0] ^ output_flip);
  }
  vb_store(y + tail, last ^ output_flip);
}

/* Only a few gaps give softmax a step above the lowest, so a table of those is short. */
static void write_softmax_bytes(const passes *p, const batch *b, const real *reciprocals,
                                const void *from, void *to) {
  const size_t n = b->length, rows = b->rows;
  const vbytes output_flip = vb_set(p->output_flip);
  real largest = 0;
  for (size_t r = 0; r < rows; r++) largest = largest > reciprocals[r] ? largest : reciprocals[r];
  size_t reach = 16;
  while (reach < 256 && p->term_of_gap[reach] * (largest * p->output_gain) > 0.49f) reach += 16;

  /* All the tables come first, since waiting for each would hold up its row. */
  const size_t pitch = es_round_up(reach, es_max(PAGE, BYTES));
  uint8_t tables[MAX_BATCH * 256], maxima[MAX_BATCH];
  for (size_t r = 0; r < rows; r++) {
    const vreal slope = v_set(reciprocals[r] * p->output_gain);
    uint8_t *steps = tables + r * pitch;
    if (PAGE > BYTES) memset(steps + pitch - PAGE, 0, PAGE);
    for (size_t gap = 0; gap < reach; gap += BYTES) {
      vreal v[BUNDLE];
      EACH (u, BUNDLE) v[u] = v_load(p->term_of_gap + gap + u * LANES) * slope;
      v_store_bytes(steps + gap, v, false);
    }
    maxima[r] = stored_maximum(p, b, r);
  }
  for (size_t r = 0; r < rows; r++) {
    const uint8_t *steps = tables + r * pitch, *x = (const uint8_t *)from + r * n;
    uint8_t *y = (uint8_t *)to + r * n;
    if (reach <= PAGE)
      look_up_row(steps, PAGE, vb_set(maxima[r]), output_flip, x, y, n);
    else
      look_up_row(steps, reach, vb_set(maxima[r]), output_flip, x, y, n);
  }
}

bool suits_output_tables(const es_plan *plan) {
  const size_t length = plan->descriptor.length;
  /* With AVX2 and the default output, this takes a gain of 0.049. Below that, short rows are
   * about 1.4 times as slow. */
  const bool falls_quickly = exp(-input_gain(plan) * MOST_PAGES * PAGE) < plan->output.scale / 2;
  return plan->output.zero_point == es_type_min(plan->output.type) &&
         length >= (falls_quickly || MOST_PAGES * PAGE >= 256 ? SHORTEST_ROW : LONG_ROW);
}

void prepare_output_tables(passes *p) {
  EACH_VECTOR (gap, 256)
    v_store(p->term_of_gap + gap, v_exp(-(v_set((real)gap) + v_lane_numbers()), p->exp));
  p->write_stored = write_softmax_bytes;
  p->stays_in_bytes = true;
}

#endif
