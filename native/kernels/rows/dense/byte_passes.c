/* The first pass over contiguous rows of per-tensor 8-bit input, by tables of floats. This file
 * also chooses between that and the passes of byte_sums.c and byte_outputs.c. */
#include "bytes.h"

/* Finding a total also stores the terms. A rough rest is the total less 1, which is exact enough
 * for an 8-bit result. */
typedef enum sum_kind { TOTAL, REST, ROUGH_REST } sum_kind;

/* Adds the terms of one vector of gaps to `chains`, less those that `skip` marks. */
INLINE void add_byte_terms(sum_kind how, const byte_tables *t, vbytes gaps, vbytes skip,
                           real *terms, vreal chains[BUNDLE], unsigned *ties) {
  if (how == TOTAL) gaps = vb_arrange(gaps), skip = vb_arrange(skip);
  if (how == REST) {
    vbytes tied = vb_equal(gaps | skip, vb_set(0));
    *ties += vb_count(tied);
    skip |= tied;
  }
  vreal high[BUNDLE], low[BUNDLE];
  v_lookup(&t->high, vb_high_nibbles(gaps), high);
  v_lookup(&t->low, (gaps & 15) | skip, low);
  if (how != TOTAL)
    EACH (u, BUNDLE) chains[u] = v_fma(high[u], low[u], chains[u]);
  else
    EACH (u, BUNDLE) {
      v_store(terms + u * LANES, high[u] * low[u]);
      chains[u] += high[u] * low[u];
    }
}

INLINE void measure(sum_kind how, const passes *p, const batch *b, const uint8_t *x) {
  const byte_tables t = p->bytes;
  const size_t n = b->length, rows = b->rows, whole = n - n % BYTES;
  const vbytes flip = vb_set(t.flip), repeated = repeated_bytes(n);
  real *sums = b->sums, *terms = b->terms;
  uint8_t byte_maxima[MAX_BATCH];
  vreal totals[MAX_BATCH];
  find_byte_maxima(&p->bytes, b, x, byte_maxima);
  for (size_t r = 0; r < rows; r++, x += n) {
    const vbytes maximum = vb_set(byte_maxima[r]) ^ flip;
    unsigned ties = 0;
    vsum sum = {0};
    vreal chains[BUNDLE] = {0};
    /* The tail goes first, so that the terms before it overwrite the zeros that it keeps. */
    if (whole < n)
      add_byte_terms(how, &t, maximum - (vb_load(x + n - BYTES) ^ flip), repeated,
                     how == TOTAL ? terms + r * n + n - BYTES : NULL, chains, &ties);
    for (size_t i = 0;;) {
      /* An 8-bit result cannot see the drift of a longer chain. */
      const size_t stop = es_min(whole, i + (how == ROUGH_REST ? 16 : 1) * CHAIN_LENGTH * BYTES);
      for (; i < stop; i += BYTES)
        add_byte_terms(how, &t, maximum - (vb_load(x + i) ^ flip), vb_set(0),
                       how == TOTAL ? terms + r * n + i : NULL, chains, &ties);
      if (i == whole) break;
      sum = v_sum_add(sum, v_add_each(BUNDLE, chains));
      EACH (u, BUNDLE) chains[u] = v_set(0);
    }
    totals[r] = sum.total + v_add_each(BUNDLE, chains);
    if (how == REST) sums[r] = (real)ties - 1;
  }
  /* Apart, since these long waits would hold up the next row. */
  for (size_t r = 0; r < rows; r++)
    sums[r] = v_reduce_sum(totals[r]) + (how == REST ? sums[r] : how == TOTAL ? 0 : -1);
}

/* A stream of bytes is slow enough for the hardware's own prefetching, so `next` goes unused. */
#define MEASURE(name, how)                                                                         \
  static void name(const passes *p, batch *b, const void *x, lookahead next) {                     \
    (void)next;                                                                                    \
    measure(how, p, b, x);                                                                         \
  }
MEASURE(totals_of_bytes, TOTAL)
MEASURE(rests_of_bytes, REST)
MEASURE(rough_rests_of_bytes, ROUGH_REST)

void fill_byte_tables(const es_plan *plan, byte_tables *t) {
  const es_type type = plan->input.type;
  const bool falling = plan->descriptor.beta < 0;
  float entries[2][16];
  for (int nibble = 0; nibble < 2; nibble++)
    for (int i = 0; i < 16; i++) {
      const double z = input_gain(plan) * (nibble ? i : 16 * i),
                   steps = 256 * z / plan->output.scale + 0.5;
      const unsigned fixed = steps < 255 << 8 ? (unsigned)steps : 255 << 8;
      entries[nibble][i] = z < 87 ? (float)exp(-z) : 0; /* no denormals */
      t->whole[nibble][i] = (uint8_t)(fixed >> 8);
      t->fraction[nibble][i] = (uint8_t)(nibble ? fixed : fixed ^ 128);
    }
  t->high = v_table(entries[0]);
  t->low = v_table(entries[1]);
  t->flip = (type == ES_INT8 ? 128 : 0) ^ (falling ? 255 : 0);
  t->offset = (real)(falling ? es_type_max(type) : -es_type_min(type));
}

void prepare_byte_passes(const es_plan *plan, passes *p) {
  if (!reads_bytes(plan) || plan->descriptor.length < BYTES) return;
  fill_byte_tables(plan, &p->bytes);
  p->measure_stored = keeps_terms(plan) ? totals_of_bytes : rests_of_bytes;
  /* Top-k may write bytes too, but it ranks staged logits and so needs the batch's buffers. */
  if (!es_writes_rows(plan) || !writes_bytes(plan)) return;
  p->output_flip = plan->output.type == ES_INT8 ? 128 : 0;
  if (!keeps_terms(plan)) {
    p->write_stored = write_log_bytes;
    p->stays_in_bytes = true;
    if (writes_coarse_bytes(plan)) p->measure_stored = rough_rests_of_bytes;
  }
#ifdef SIMD_SHORTS
  if (!keeps_terms(plan))
    prepare_short_sums(plan, p);
  else if (suits_output_tables(plan) && prepare_short_sums(plan, p))
    prepare_output_tables(p);
#endif
}
