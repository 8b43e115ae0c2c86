/* The two passes over contiguous rows, each with a version for the types that are worth one.
 * Rows, and the chunks of long rows, both run on them. */
#ifndef ES_KERNELS_ROW_PASSES_H
#define ES_KERNELS_ROW_PASSES_H

#include "statistics.h"

typedef struct passes passes;

#define MAX_BATCH (LANES == 1 ? 1 : 32) /* rows */

/* The most elements in a chunk of a long row: half of a usual first-level cache. No batch has
 * longer rows. */
#define LONGEST_CHUNK (16384 / sizeof(real))

/* Rows with an `inner` up to this are pulled apart for the passes, a whole number of `inner` at a
 * time. */
#ifdef SIMD_TRANSPOSES
#define WIDEST_INNER 7
#else
#define WIDEST_INNER 1
#endif

/* Long interleaved rows of other types than the real would be staged twice, which tiles do better.
 */
static inline bool suits_passes(const es_plan *plan) {
  const es_descriptor *d = &plan->descriptor;
  if (d->length < LANES || d->inner > WIDEST_INNER) return false;
  const bool reals = plan->input.type == REAL_TYPE && plan->output.type == REAL_TYPE;
  return d->inner == 1 ||
         (!finisher_of(plan)->scan && (reals || d->length * d->inner < LONGEST_CHUNK));
}

/* `rows` consecutive rows of `length` elements, which is at least LANES. */
typedef struct batch {
  size_t first; /* the index of its first element */
  size_t rows, length;
  real *maxima, *sums;   /* for each row */
  real *terms;           /* if the operation keeps them: where they go */
  real *others;          /* if not: room for the rows, each rounded up to whole vectors */
  real *buffer;          /* room for the rows: their staged logits, and later any staged results */
  bool staged;           /* whether `buffer` holds the logits yet */
  unsigned wary_batches; /* see guessed_rests.c; carry it from one batch to the next */
  /* For a chunk of per-channel input: staging sets its shift, unless that is given. */
  real shift;
  bool shift_is_given;
} batch;

/* A row's tail is its last LANES elements, which overlap the vector before them. It is read first
 * and written last, so that working in place is safe. These are the lanes that overlap. */
INLINE vmask repeated_lanes(size_t n) {
  return v_less(v_lane_numbers(), v_set((real)(-n % LANES)));
}

INLINE vreal lane_maxima_of_row(es_type type, const char *x, size_t n) {
#ifdef SIMD_SHORTS
  /* As an integer, the largest float16 is the highest or, if all are negative, the lowest. So
   * only those need decoding. A NaN may hide it, but then the row has no distribution. */
  if (type == ES_FLOAT16 && n >= 4 * BUNDLE_LANES) {
    const char *const tail = x + 2 * (n - BUNDLE_LANES);
    vbytes extremes[BUNDLE];
    EACH (u, BUNDLE) extremes[u] = vb_load(tail + u % 2 * sizeof(vbytes));
    for (; x < tail; x += 2 * sizeof(vbytes))
      EACH (u, 2) {
        const vbytes v = vb_load(x + u * sizeof(vbytes));
        extremes[u] = vs_max(extremes[u], v);
        extremes[u + 2] = vs_min(extremes[u + 2], v);
      }
    const vbytes both[] = {vs_max(extremes[0], extremes[1]), vs_min(extremes[2], extremes[3])};
    return lane_maxima_of((logit_vectors){type, both, LANES, BUNDLE}, v_set(NO_MAXIMUM));
  }
#endif
  const vreal last = v_max(v_load_as(type, x, n - LANES), v_set(NO_MAXIMUM));
  return lane_maxima_of((logit_vectors){type, x, LANES, (n - 1) / LANES}, last);
}

/* The first pass: sets the batch's maxima and sums from the logits `x`. */
typedef void measure_fn(const passes *p, batch *b, const void *x, lookahead next);

/* The second pass: normalises the terms or the logits in `from`, and encodes them. */
typedef void write_fn(const passes *p, const batch *b, const real *normalisers, const void *from,
                      void *to);

#if ES_REAL_BITS == 32
/* For per-tensor 8-bit input, by the two nibbles of an entry's gap: its steps below the maximum. */
typedef struct byte_tables {
  vtable high, low;                      /* exp(-gain * gap) is high[gap >> 4] * low[gap & 15] */
  uint8_t whole[2][16], fraction[2][16]; /* gain * gap in output steps, as two 8.8 numbers to add */
  uint8_t flip;                          /* stored ^ flip rises with z */
  real offset;                           /* and is the staged logit plus this */
} byte_tables;

/* The same terms as 16-bit integers, each a plane of low bytes and one of high bytes. A gap's low
 * digit is its `low_bits` lowest bits, and its high digit the others. byte_sums.c has the sums. */
typedef struct short_tables {
  uint8_t first[2][16], second[2][16]; /* by the high digit */
  uint8_t low[2][16];
  unsigned low_bits;
  unsigned chain; /* the vectors whose products a 32-bit sum has room for */
  real units[2];  /* what 1 is worth in each of the two sums */
} short_tables;
#endif

/* The plan's state. */
struct passes {
  /* On the input as it is stored. Either is NULL where the input must be staged. */
  measure_fn *measure_stored;
  write_fn *write_stored;
  bool stays_in_bytes; /* whether those two need none of a batch's buffers */
  /* On reals. The last leaves its results as reals too. */
  measure_fn *measure;
  write_fn *write, *write_reals;
  exp_gain exp;
  real gain;
  real output_gain, output_zero;
  uint8_t output_flip;
#if ES_REAL_BITS == 32
  byte_tables bytes;
#ifdef SIMD_SHORTS
  short_tables shorts;
  real term_of_gap[256];
#endif
#endif
};

#define prepare_passes ES_NAME(prepare_passes)
es_status prepare_passes(es_plan *plan);

/* Puts the passes that work by table in place, where they apply. */
#define prepare_byte_passes ES_NAME(prepare_byte_passes)
void prepare_byte_passes(const es_plan *plan, passes *p);

/* A bit for each of a batch's rows. */
INLINE uint32_t every_row(const batch *b) {
  _Static_assert(MAX_BATCH <= 32, "a batch's rows are the bits of a word");
  return UINT32_MAX >> (32 - b->rows);
}

/* The first pass for rests, mostly reading each row once. It returns a bit for each row whose
 * maximum is too large or not finite, and whose statistics are therefore still to be found. */
#define guess_rests ES_NAME(guess_rests)
uint32_t guess_rests(es_type type, const passes *p, batch *b, const void *x, lookahead next);

#define measure_batch ES_NAME(measure_batch)
void measure_batch(const es_job *job, batch *b);

#define write_batch ES_NAME(write_batch)
void write_batch(const es_job *job, batch *b, const real *normalisers);

/* The batch's staged logits. */
#define batch_logits ES_NAME(batch_logits)
const real *batch_logits(const es_job *job, batch *b);

/* The staging and the second pass where `inner` is above 1. They spoil `others`. */
#define stage_interleaved ES_NAME(stage_interleaved)
void stage_interleaved(const es_job *job, const batch *b);
#define write_interleaved ES_NAME(write_interleaved)
void write_interleaved(const es_job *job, const batch *b, const real *normalisers);

/* In float, per-channel input is staged less a shift for each row: see channel_rows.c. */
static inline bool needs_shifts(const es_plan *plan) {
  return ES_REAL_BITS == 32 && plan->input.channels;
}
#define stage_shifted ES_NAME(stage_shifted)
void stage_shifted(const es_job *job, batch *b);

/* Whether the terms can be kept in the output, and so need no memory of their own. */
static inline bool keeps_terms_in_output(const es_plan *plan) {
  return keeps_terms(plan) && plan->output.type == REAL_TYPE;
}

#endif
