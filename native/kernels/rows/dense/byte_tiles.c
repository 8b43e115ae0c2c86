/* 8 bits to 8 bits for short rows and a non-last axis: one row in each byte lane, by table. */
#include "bytes.h"
#include "tiles.h"

#ifdef SIMD_BYTE_PARTS

#define PART 16
#define PARTS (BYTES / PART)
#define MAX_ROW_LENGTH (2 * BYTES + PART) /* longer rows fill vectors well by themselves */
#define MAX_COLUMN_LENGTH 256             /* which makes a tile 64 KiB */
#define WIDTH 256 /* the rows of a tile, and the bytes from one line to the next */

typedef struct constants {
  byte_tables tables;
  real output_gain, output_zero;
} constants;

typedef struct state {
  constants constants;
  es_plan masked;
  union {
    tiling short_rows;
    tilings columns;
    passes rows;
  } masked_state;
} state;

static const es_kernel *float_kernel(const es_plan *plan, es_needs *needs) {
  if (short_rows_kernel.accepts(plan, needs)) return &short_rows_kernel;
  if (rows_kernel.accepts(plan, needs)) return &rows_kernel;
  return columns_kernel.accepts(plan, needs) ? &columns_kernel : NULL;
}

/* A thread's scratch holds the lines, a flat copy of short rows, and one vector of rows' terms. */
static size_t tile_bytes(size_t n) { return es_round_up(n, PART) * WIDTH; }

static bool suits_last_axis(const es_plan *plan) {
  const size_t n = plan->descriptor.length;
#ifdef ES_SIMD_AVX2 /* where the other families' log-softmax is quicker at both ends */
  if (!keeps_terms(plan) && (n < 4 || n > 3 * PART)) return false;
#endif
  return n < MAX_ROW_LENGTH;
}

static bool accepts(const es_plan *plan, es_needs *needs) {
  const es_descriptor *d = &plan->descriptor;
  const bool fits =
      d->inner == 1 ? suits_last_axis(plan) : d->inner >= PART && d->length <= MAX_COLUMN_LENGTH;
  if (!fits || !es_writes_rows(plan) || !reads_bytes(plan) || !writes_coarse_bytes(plan))
    return false;
  float_kernel(plan, needs);
  needs->state = sizeof(state);
  needs->thread =
      es_max(needs->thread, 2 * tile_bytes(d->length) + d->length * BYTES * sizeof(real));
  return true;
}

static es_status prepare(es_plan *plan) {
  state *s = plan->state;
  s->constants.output_gain = (real)(1 / plan->output.scale);
  s->constants.output_zero = (real)(plan->output.zero_point - es_type_min(plan->output.type));
  fill_byte_tables(plan, &s->constants.tables);
  return prepare_masked_plan(plan, float_kernel(plan, &(es_needs){0}), &s->masked_state,
                             &s->masked);
}

/* floor(start - gain * gap), saturated at 0, where `start` is the maximum's own result in steps.
 * It works in 8.8 fixed point, with one vector for the whole parts and one for the fractions, whose
 * three roundings cost 0.006 of a step. Fractions are offset by 128, since the compares are signed.
 */
INLINE vbytes log_softmax_steps(const byte_tables *t, vbytes gaps, vbytes start_whole,
                                vbytes start_fraction) {
  const vbytes high = vb_high_nibbles(gaps), low = gaps & 15;
  const vbytes part = vb_shuffle(t->fraction[0], high),
               fraction = part + vb_shuffle(t->fraction[1], low);
  const vbytes borrows =
      vb_set(0) - vb_greater_signed(part, fraction) - vb_greater_signed(fraction, start_fraction);
  vbytes y = vb_subtract_saturated(start_whole, vb_shuffle(t->whole[0], high));
  return vb_subtract_saturated(vb_subtract_saturated(y, vb_shuffle(t->whole[1], low)), borrows);
}

/* Replaces the first BYTES lanes of `n` lines by their results. */
INLINE void normalise(bool log, const constants *s, vbytes output_flip, uint8_t *lines, size_t n,
                      real *terms) {
  const byte_tables *t = &s->tables;
  const vbytes flip = vb_set(t->flip);
  vbytes maximum = vb_set(0);
  for (size_t j = 0; j < n; j++) maximum = vb_max(maximum, vb_load(lines + j * WIDTH) ^ flip);

  vreal sums[BUNDLE] = {0}, v[BUNDLE];
  for (size_t j = 0; j < n; j++) {
    const vbytes gaps = vb_arrange(maximum - (vb_load(lines + j * WIDTH) ^ flip));
    v_lookup(&t->high, vb_high_nibbles(gaps), v);
    vreal low[BUNDLE];
    v_lookup(&t->low, gaps & 15, low);
    EACH (u, BUNDLE) sums[u] = v_fma(v[u], low[u], sums[u]);
    if (!log)
      EACH (u, BUNDLE) v_store(terms + j * BYTES + u * LANES, v[u] * low[u]);
  }

  if (!log) {
    const vreal zero = v_set(s->output_zero);
    vreal normalisers[BUNDLE];
    EACH (u, BUNDLE) normalisers[u] = v_set(s->output_gain) / sums[u];
    for (size_t j = 0; j < n; j++) {
      EACH (u, BUNDLE) v[u] = v_fma(v_load(terms + j * BYTES + u * LANES), normalisers[u], zero);
      v_store_bytes(lines + j * WIDTH, v, false);
      vb_store(lines + j * WIDTH, vb_load(lines + j * WIDTH) ^ output_flip);
    }
    return;
  }
  /* Each row's start for `log_softmax_steps`. */
  vreal wholes[BUNDLE];
  uint8_t whole[BYTES], fraction[BYTES];
  EACH (u, BUNDLE) {
    const vbits start =
        log_starts(v_log1p(sums[u] - v_set(1)), s->output_gain, s->output_zero + 0.5f);
    wholes[u] = v_from_counts(start >> 8 & 255);
    v[u] = v_from_counts(start & 255);
  }
  v_store_bytes(whole, wholes, false);
  v_store_bytes(fraction, v, false);
  for (size_t j = 0; j < n; j++) {
    const vbytes gaps = maximum - (vb_load(lines + j * WIDTH) ^ flip);
    vb_store(lines + j * WIDTH,
             log_softmax_steps(t, gaps, vb_load(whole), vb_load(fraction) ^ 128) ^ output_flip);
  }
}

INLINE void normalise_lanes(bool log, const es_plan *plan, uint8_t *lines, size_t rows) {
  /* A copy, which stores of bytes cannot alias. */
  const constants s = ((const state *)plan->state)->constants;
  const size_t n = plan->descriptor.length;
  const vbytes output_flip = vb_set(plan->output.type == ES_INT8 ? 128 : 0);
  real *terms = (real *)(lines + 2 * tile_bytes(n));
  for (size_t lane = 0; lane < rows; lane += BYTES)
    normalise(log, &s, output_flip, lines + lane, n, terms);
}

static void normalise_tile(const es_plan *plan, uint8_t *lines, size_t rows) {
  if (keeps_terms(plan))
    normalise_lanes(false, plan, lines, rows);
  else
    normalise_lanes(true, plan, lines, rows);
}

/* Four perfect shuffles transpose 16 x 16 bytes, in each part. */
INLINE void transpose(vbytes v[PART]) {
  EACH (round, 4) {
    vbytes zipped[PART];
    EACH (i, PART / 2) {
      zipped[2 * i] = vb_zip_low(v[i], v[i + PART / 2]);
      zipped[2 * i + 1] = vb_zip_high(v[i], v[i + PART / 2]);
    }
    EACH (i, PART) v[i] = zipped[i];
  }
}

/* Moves whole vectors of rows, PART positions at a time. Rows shorter than that reach into the
 * rows after them, which is harmless because those are stored later. */
INLINE void move_rows(bool to_lines, uint8_t *flat, uint8_t *lines, size_t rows, size_t n) {
  for (size_t lane = 0; lane < rows; lane += BYTES)
    for (size_t next = 0; next < n; next += PART) {
      const size_t j = n < PART ? 0 : es_min(next, n - PART);
      uint8_t *row = flat + lane * n + j, *line = lines + j * WIDTH + lane;
      vbytes v[PART];
      EACH (i, PART)
        v[i] = to_lines ? vb_load_parts(row + i * PARTS * n, n) : vb_load(line + i * WIDTH);
      transpose(v);
      if (to_lines)
        EACH (i, PART) vb_store(line + i * WIDTH, v[i]);
      else
        EACH (i, PART) vb_store_parts(row + i * PARTS * n, n, v[i]);
    }
}

static void run_rows(const es_job *job, size_t first, size_t end, void *scratch) {
  const size_t n = job->plan->descriptor.length;
  uint8_t *lines = scratch, *copy = lines + tile_bytes(n);
  for (size_t row = first * WIDTH; row < es_min(end * WIDTH, job->outer); row += WIDTH) {
    const size_t rows = es_min(WIDTH, job->outer - row);
    const uint8_t *x = (const uint8_t *)job->input + row * n;
    uint8_t *y = (uint8_t *)job->output + row * n;
    const bool contained = n >= PART && rows % BYTES == 0;
    move_rows(true, contained ? (uint8_t *)x : memcpy(copy, x, rows * n), lines, rows, n);
    normalise_tile(job->plan, lines, rows);
    move_rows(false, contained ? y : copy, lines, rows, n);
    if (!contained) memcpy(y, copy, rows * n);
  }
}

static void run_columns(const es_job *job, size_t first, size_t end, void *scratch) {
  const size_t n = job->plan->descriptor.length, inner = job->plan->descriptor.inner;
  const size_t across = es_divide_up(inner, WIDTH);
  uint8_t *lines = scratch;
  for (size_t i = first; i < end; i++) {
    const size_t column = i % across * WIDTH, start = i / across * n * inner + column;
    const size_t rows = es_min(WIDTH, inner - column);
    for (size_t j = 0; j < n; j++)
      memcpy(lines + j * WIDTH, (const uint8_t *)job->input + start + j * inner, rows);
    normalise_tile(job->plan, lines, rows);
    for (size_t j = 0; j < n; j++)
      memcpy((uint8_t *)job->output + start + j * inner, lines + j * WIDTH, rows);
  }
}

static void run(const es_job *job) {
  const size_t n = job->plan->descriptor.length, inner = job->plan->descriptor.inner;
  if (es_mask_of(job))
    run_masked_plan(&((const state *)job->plan->state)->masked, job);
  else if (inner == 1)
    es_parallel(job, run_rows, es_divide_up(job->outer, WIDTH), WIDTH * n);
  else
    es_parallel(job, run_columns, job->outer * es_divide_up(inner, WIDTH),
                es_min(WIDTH, inner) * n);
}

const es_kernel byte_tiles_kernel = {"byte_tiles", true, accepts, prepare, run};

#endif
