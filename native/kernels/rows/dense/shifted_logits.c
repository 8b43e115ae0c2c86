/* Staging per-channel input as floats, less a shift for each row. channel_rows.c says why. */
#include "shifted_logits.h"

#include "kernels/channels.h"

/* The products of steps with the heads, and with the tails. */
typedef struct products {
  real *heads, *tails;
} products;

/* Of `count` elements that each have the next channel or, without `stepping`, all have the same. */
INLINE void multiply_run(es_type type, bool stepping, const real *zeros, size_t entries,
                         const void *x, size_t count, products to) {
  const real *heads = zeros + entries, *tails = heads + entries;
  const vreal zero = v_set(*zeros), head = v_set(*heads), tail = v_set(*tails);
  size_t i = 0;
  for (; i + LANES <= count; i += LANES) {
    const vreal steps = v_load_as(type, x, i) - (stepping ? v_load(zeros + i) : zero);
    v_store(to.heads + i, steps * (stepping ? v_load(heads + i) : head));
    v_store(to.tails + i, steps * (stepping ? v_load(tails + i) : tail));
  }
  for (; i < count; i++) {
    const real steps = load_as(type, x, i) - zeros[stepping * i];
    to.heads[i] = steps * heads[stepping * i];
    to.tails[i] = steps * tails[stepping * i];
  }
}

INLINE void multiply_runs(es_type type, const es_job *job, size_t first, size_t count,
                          products to) {
  const channel_state *s = job->plan->state;
  EACH_CHANNEL_RUN (run, &s->layout, first, count) {
    const char *x = (const char *)job->input + (first + run.done) * es_type_size(type);
    const products part = {to.heads + run.done, to.tails + run.done};
    if (s->layout.channel_stride == 1)
      multiply_run(type, true, s->arrays + run.channel, s->layout.channels, x, run.count, part);
    else
      multiply_run(type, false, s->arrays + run.channel, s->layout.channels, x, run.count, part);
  }
}

/* Into a batch's two buffers. A masked entry's head is -inf. */
static products multiply(const es_job *job, const batch *b) {
  const products to = {b->buffer, b->others};
  const size_t count = b->rows * b->length;
  switch (job->plan->input.type) {
  case ES_INT8: multiply_runs(ES_INT8, job, b->first, count, to); break;
  case ES_UINT8: multiply_runs(ES_UINT8, job, b->first, count, to); break;
  default: multiply_runs(ES_INT16, job, b->first, count, to);
  }
  if (es_mask_of(job)) apply_mask(es_mask_of(job), b->first, count, to.heads, to.heads, -INFINITY);
  return to;
}

void stage_shifted(const es_job *job, batch *b) {
  const size_t n = b->length, rows = b->rows, tail = n - LANES;
  products of = multiply(job, b);
  real shifts[MAX_BATCH];
  for (size_t r = 0; r < rows; r++)
    b->shift = shifts[r] =
        b->shift_is_given
            ? b->shift
            : v_reduce_max(lane_maxima_of_row(REAL_TYPE, (const char *)(of.heads + r * n), n));
  for (size_t r = 0; r < rows; r++, of.heads += n, of.tails += n) {
    const vreal shift = v_set(shifts[r]),
                last = v_load(of.heads + tail) - shift + v_load(of.tails + tail);
    EACH_VECTOR (i, tail)
      v_store(of.heads + i, v_load(of.heads + i) - shift + v_load(of.tails + i));
    v_store(of.heads + tail, last);
  }
}
