#include "row_passes.h"

INLINE void measure_totals(es_type type, const passes *p, const batch *b, const char *x,
                           lookahead next) {
  const size_t n = b->length, rows = b->rows, tail = n - LANES, row_bytes = n * es_type_size(type);
  real *maxima = b->maxima, *sums = b->sums, *terms = b->terms;
  for (size_t r = 0; r < rows; r++)
    maxima[r] = v_reduce_max(lane_maxima_of_row(type, x + r * row_bytes, n));
  const exp_gain gain = p->exp;
  const vmask repeated = repeated_lanes(n);
  vreal totals[MAX_BATCH];
  for (size_t r = 0; r < rows; r++, x += row_bytes, terms += n) {
    const vreal maximum = v_set(maxima[r]);
    const vreal last = n % LANES ? v_exp(v_load_as(type, x, tail) - maximum, gain) : v_set(0);
    const vsum sum =
        add_terms((vsum){v_clear(repeated, last), v_set(0)}, true,
                  (logit_vectors){type, x, LANES, n / LANES}, maximum, gain, terms, &next);
    if (n % LANES) v_store(terms + tail, last);
    totals[r] = sum.total;
  }
  for (size_t r = 0; r < rows; r++) sums[r] = v_reduce_sum(totals[r]);
}

/* Sets the maxima, and copies the rows to `others` without them. */
INLINE void find_others(es_type type, const batch *b, const char *x) {
  const size_t n = b->length, rows = b->rows, vectors = (n - 1) / LANES;
  const vmask repeated = repeated_lanes(n);
  real *maxima = b->maxima, *sums = b->sums, *others = b->others;
  for (size_t r = 0; r < rows; r++, x += n * es_type_size(type), others += (vectors + 1) * LANES) {
    const vreal last = v_select(repeated, v_set(-INFINITY), v_load_as(type, x, n - LANES));
    const vreal lane_maxima =
        split_lane_maxima((logit_vectors){type, x, LANES, vectors}, last, others);
    sums[r] = split_row_maximum(lane_maxima, maxima + r, others + vectors * LANES);
  }
}

static void add_others(const passes *p, const batch *b, lookahead next) {
  const size_t rows = b->rows, vectors = es_divide_up(b->length, LANES);
  const exp_gain gain = p->exp;
  real *maxima = b->maxima, *sums = b->sums, *others = b->others;
  vreal totals[MAX_BATCH];
  for (size_t r = 0; r < rows; r++, others += vectors * LANES) {
    const logit_vectors row = {REAL_TYPE, others, LANES, vectors};
    totals[r] = add_terms((vsum){0}, false, row, v_set(maxima[r]), gain, NULL, &next).total;
  }
  for (size_t r = 0; r < rows; r++) sums[r] += v_reduce_sum(totals[r]);
}

/* Guessing needs a fused v_fma, which a scalar one may not be. */
INLINE void measure_rests(es_type type, const passes *p, batch *b, const char *x, lookahead next) {
#if LANES > 1
  uint64_t missed = guess_rests(type, p, b, x, next);
  while (missed) { /* a run of rows at a time */
    const size_t first = (size_t)__builtin_ctzll(missed),
                 rows = (size_t)__builtin_ctzll(~(missed >> first));
    const batch run = {.rows = rows,
                       .length = b->length,
                       .maxima = b->maxima + first,
                       .sums = b->sums + first,
                       .others = b->others};
    find_others(type, &run, x + first * b->length * es_type_size(type));
    add_others(p, &run, next);
    missed &= UINT64_MAX << (first + rows);
  }
#else
  find_others(type, b, x);
  add_others(p, b, next);
#endif
}

#define MEASURE(name, type)                                                                        \
  static void totals_of_##name(const passes *p, batch *b, const void *x, lookahead next) {         \
    measure_totals(type, p, b, x, next);                                                           \
  }                                                                                                \
  static void rests_of_##name(const passes *p, batch *b, const void *x, lookahead next) {          \
    measure_rests(type, p, b, x, next);                                                            \
  }
#define MEASURER(plan, name) (keeps_terms(plan) ? totals_of_##name : rests_of_##name)
MEASURE(reals, REAL_TYPE)

typedef struct affine {
  vreal maximum, gain, offset;
} affine;

INLINE vreal apply(bool log, es_type target, affine a, vreal v) {
#ifdef ES_SIMD_NEON /* where v_fma would copy the offset first */
  if (log) return (v - a.maximum) * a.gain + a.offset;
#endif
  if (log) return v_fma(v - a.maximum, a.gain, a.offset);
  return es_is_quantized(target) ? v_fma(v, a.gain, a.offset) : v * a.gain;
}

INLINE void write_rows(es_type source, es_type target, bool log, const passes *p, const batch *b,
                       const real *normalisers, const char *from, char *to) {
  const size_t n = b->length, rows = b->rows, tail = n - LANES;
  const bool steps = es_is_quantized(target);
  const real scale = steps ? p->output_gain : 1, zero = steps ? p->output_zero : 0,
             gain = p->gain * scale;
  for (size_t r = 0; r < rows;
       r++, from += n * es_type_size(source), to += n * es_type_size(target)) {
    const affine a =
        log ? (affine){v_set(b->maxima[r]), v_set(gain), v_set(zero - normalisers[r] * scale)}
            : (affine){v_set(0), v_set(normalisers[r] * scale), v_set(zero)};
    const vreal last = apply(log, target, a, v_load_as(source, from, tail));
    size_t i = 0;
    for (; i + BUNDLE_LANES <= n; i += BUNDLE_LANES) {
      vreal v[BUNDLE];
      EACH (u, BUNDLE) v[u] = apply(log, target, a, v_load_as(source, from, i + u * LANES));
      v_store_bundle_as(target, to, i, v);
    }
    if (i == n) continue;
    for (; BUNDLE > 1 && i < tail; i += LANES)
      v_store_as(target, to, i, apply(log, target, a, v_load_as(source, from, i)));
    v_store_as(target, to, tail, last);
  }
}

#define WRITE(name, source, target, log)                                                           \
  static void name(const passes *p, const batch *b, const real *normalisers, const void *from,     \
                   void *to) {                                                                     \
    write_rows(source, target, log, p, b, normalisers, from, to);                                  \
  }
#define WRITE_FROM_REALS(name, type)                                                               \
  WRITE(terms_to_##name, REAL_TYPE, type, false) WRITE(logits_to_##name, REAL_TYPE, type, true)
EACH_STORED_TYPE(WRITE_FROM_REALS)

static write_fn *writer(const es_plan *plan, es_type type) {
#define WRITER(name, constant)                                                                     \
  if (type == constant) return keeps_terms(plan) ? terms_to_##name : logits_to_##name;
  EACH_STORED_TYPE(WRITER)
  return NULL;
}

/* The types that gain by skipping staging. bfloat16 and int16 do not. */
#ifdef SIMD_CODECS
MEASURE(float16, ES_FLOAT16)
#define EACH_FUSED_PAIR(X) X(ES_FLOAT16, ES_FLOAT16) X(ES_INT8, ES_FLOAT32) X(ES_UINT8, ES_FLOAT32)
#define WRITE_FUSED(source, target) WRITE(logits_##source##_to_##target, source, target, true)
EACH_FUSED_PAIR(WRITE_FUSED)

static void fuse(const es_plan *plan, passes *p) {
  const es_type in = plan->input.type, out = plan->output.type;
  if (in == ES_FLOAT16) p->measure_stored = MEASURER(plan, float16);
#define FUSE(source, target)                                                                       \
  if (in == source && out == target && !keeps_terms(plan))                                         \
    p->write_stored = logits_##source##_to_##target;
  EACH_FUSED_PAIR(FUSE)
}
#endif

es_status prepare_passes(es_plan *plan) {
  passes *p = plan->state;
  *p = (passes){.measure = MEASURER(plan, reals),
                .write = writer(plan, plan->output.type),
                .write_reals = writer(plan, REAL_TYPE),
                .exp = make_exp_gain(input_gain(plan)),
                .gain = (real)input_gain(plan),
                .output_gain = (real)(1 / plan->output.scale),
                .output_zero = (real)plan->output.zero_point};
  if (plan->descriptor.inner > 1 || plan->input.channels) return ES_OK;
#ifdef SIMD_CODECS
  if (only_decodes(plan)) fuse(plan, p);
#endif
#if ES_REAL_BITS == 32
  prepare_byte_passes(plan, p);
#endif
  return ES_OK;
}

static const char *input_at(const es_job *job, size_t index) {
  return (const char *)job->input + index * es_type_size(job->plan->input.type);
}

static bool is_interleaved(const es_plan *plan) {
  return WIDEST_INNER > 1 && plan->descriptor.inner > 1;
}

static void stage_batch(const es_job *job, batch *b) {
#if WIDEST_INNER > 1
  if (is_interleaved(job->plan)) {
    stage_interleaved(job, b);
    return;
  }
#endif
#if ES_REAL_BITS == 32
  if (needs_shifts(job->plan)) {
    stage_shifted(job, b);
    return;
  }
#endif
  stage_block(job, flat_block(b->first, b->rows * b->length), b->buffer);
}

const real *batch_logits(const es_job *job, batch *b) {
  if (is_staged(job) && !is_interleaved(job->plan)) return (const real *)input_at(job, b->first);
  if (!b->staged) stage_batch(job, b);
  b->staged = true;
  return b->buffer;
}

void measure_batch(const es_job *job, batch *b) {
  const es_plan *plan = job->plan;
  const passes *p = plan->state;
  const size_t in = es_type_size(plan->input.type), out = es_type_size(plan->output.type);
  const size_t end = b->first + b->rows * b->length;
  lookahead next = {(uintptr_t)job->input + end * in, (uintptr_t)job->output, in, 0};
  if (es_writes_rows(plan)) {
    next.output += (keeps_terms_in_output(plan) ? end : b->first) * out;
    next.output_step = out;
  }
  if (p->measure_stored && !es_mask_of(job))
    p->measure_stored(p, b, input_at(job, b->first), next);
  else
    p->measure(p, b, batch_logits(job, b), next);
}

void write_batch(const es_job *job, batch *b, const real *normalisers) {
  const es_plan *plan = job->plan;
  const passes *p = plan->state;
#if WIDEST_INNER > 1
  if (is_interleaved(plan)) {
    write_interleaved(job, b, normalisers);
    return;
  }
#endif
  char *to = (char *)job->output + b->first * es_type_size(plan->output.type);
  if (p->write_stored && !es_mask_of(job) && !plan->output.channels) {
    p->write_stored(p, b, normalisers, input_at(job, b->first), to);
    return;
  }
  const real *from = keeps_terms(plan) ? b->terms : batch_logits(job, b);
  const bool remask = needs_remask(job, normalisers, b->rows);
  if (remask || plan->output.channels) {
    p->write_reals(p, b, normalisers, from, b->buffer);
    unstage_block(job, flat_block(b->first, b->rows * b->length), b->buffer, remask);
  } else {
    p->write(p, b, normalisers, from, to);
  }
}
