/* Rows with a narrow `inner` lie interleaved. A batch of them is pulled apart into contiguous rows
 * for the passes, and its terms are interleaved again. */
#include "row_passes.h"
#include "transposes.h"

#ifdef SIMD_TRANSPOSES

/* A last vector that overlaps the one before covers the tail, so `flat` and `rows` must be apart.
 */
INLINE void move(bool to_rows, size_t inner, const batch *b, real *flat, real *rows) {
  const size_t n = b->length;
  for (const real *end = rows + b->rows * n; rows < end; flat += inner * n, rows += inner * n) {
    for (size_t i = 0; i + LANES < n; i += LANES)
      transpose_vector(to_rows, flat + i * inner, rows + i, inner, n);
    transpose_vector(to_rows, flat + (n - LANES) * inner, rows + n - LANES, inner, n);
  }
}

INLINE void move_any(bool to_rows, size_t inner, const batch *b, real *flat, real *rows) {
  EACH (i, WIDEST_INNER - 1)
    if (inner == i + 2) move(to_rows, i + 2, b, flat, rows);
}

static const real *flat_logits(const es_job *job, const batch *b) {
  if (is_staged(job)) return (const real *)job->input + b->first;
  stage_block(job, flat_block(b->first, b->rows * b->length), b->others);
  return b->others;
}

void stage_interleaved(const es_job *job, const batch *b) {
  move_any(true, job->plan->descriptor.inner, b, (real *)flat_logits(job, b), b->buffer);
}

/* A value for each of `inner` rows, as they lie over that many vectors. */
INLINE void interleave_values(size_t inner, const real *values, vreal v[]) {
  real lines[WIDEST_INNER * LANES], flat[WIDEST_INNER * LANES];
  EACH (r, inner) v_store(lines + r * LANES, v_set(values[r]));
  transpose_vector(false, flat, lines, inner, LANES);
  EACH (r, inner) v[r] = v_load(flat + r * LANES);
}

/* Log-softmax needs only the logits, so they need not be pulled apart again. `y` may be `x`. */
INLINE void write_logs(size_t inner, const batch *b, const real *log_sums, real gain, const real *x,
                       real *y) {
  const size_t count = inner * b->length, tail = count - inner * LANES;
  for (size_t r = 0; r < b->rows; r += inner, x += count, y += count) {
    vreal maxima[WIDEST_INNER], logs[WIDEST_INNER], last[WIDEST_INNER];
    interleave_values(inner, b->maxima + r, maxima);
    interleave_values(inner, log_sums + r, logs);
#define RESULT(i, u) v_fms(v_load(x + (i) + (u) * LANES) - maxima[u], v_set(gain), logs[u])
    EACH (u, inner) last[u] = RESULT(tail, u);
    for (size_t i = 0; i < tail; i += inner * LANES)
      EACH (u, inner) v_store(y + i + u * LANES, RESULT(i, u));
    EACH (u, inner) v_store(y + tail + u * LANES, last[u]);
#undef RESULT
  }
}

void write_interleaved(const es_job *job, const batch *b, const real *normalisers) {
  const es_plan *plan = job->plan;
  const passes *p = plan->state;
  const bool remask = needs_remask(job, normalisers, b->rows);
  const bool direct = plan->output.type == REAL_TYPE && !remask;
  real *flat = direct ? (real *)job->output + b->first : b->others;
  if (keeps_terms(plan)) {
    p->write_reals(p, b, normalisers, b->terms, b->buffer);
    move_any(false, plan->descriptor.inner, b, flat, b->buffer);
  } else {
    const real *logits = flat_logits(job, b);
    EACH (i, WIDEST_INNER - 1)
      if (plan->descriptor.inner == i + 2) write_logs(i + 2, b, normalisers, p->gain, logits, flat);
  }
  if (!direct) unstage_block(job, flat_block(b->first, b->rows * b->length), flat, remask);
}

#endif
