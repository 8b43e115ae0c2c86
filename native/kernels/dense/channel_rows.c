/* Softmax and log-softmax of per-channel input along the last axis, in float. A float cannot hold
 * z = beta * scale * steps closely enough, but it can hold z less a shift near the row's maximum.
 *
 * Each beta * scale is split into a head and a tail. The heads are multiples of one quantum, so
 * coarse that their products with steps, and the differences of those, are exact. The largest
 * product in a row is its shift, and a staged logit is then rounded once. */
#include "kernels/channels.h"
#include "row_passes.h"

#if ES_REAL_BITS == 32

/* Where each element has the next channel, the arrays repeat to make runs at least this long. */
#define SHORTEST_RUN 256

typedef struct state {
  passes passes;
  es_tensor_info layout; /* the input's, with as many channels as the arrays have entries */
  real arrays[];         /* zero points, heads and tails */
} state;

static size_t entries_of(const es_tensor_info *in) {
  return in->channels * (in->channel_stride == 1 ? es_divide_up(SHORTEST_RUN, in->channels) : 1);
}

/* The quantum; 0 if the tails of a row could add up to more than 1, or be denormal. */
static double quantum_of(const es_plan *plan) {
  const es_tensor_info *in = &plan->input;
  const double span = es_type_max(in->type) - es_type_min(in->type);
  double scale = 0;
  for (size_t i = 0; i < in->channels; i++) scale = in->scales[i] > scale ? in->scales[i] : scale;
  const double largest = fabs(plan->descriptor.beta) * scale * span;
  int exponent;
  frexp(largest, &exponent);
  const double quantum = ldexp(1, exponent + 2 - FLT_MANT_DIG);
  return largest > 1e-20 && quantum * span <= 1 ? quantum : 0;
}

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
  const state *s = job->plan->state;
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
  if (job->mask) apply_mask(job->mask, b->first, count, to.heads, to.heads, -INFINITY);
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

bool plan_row(const es_plan *plan, size_t row, row_plan *own) {
  const es_tensor_info *in = &plan->input;
  const size_t length = plan->descriptor.length;
  if (in->channels > 1 && in->channel_stride % length) return false;
  const size_t channel = row * length / in->channel_stride % in->channels;
  own->plan = *plan;
  own->plan.state = &own->state;
  own->plan.input = (es_tensor_info){
      .type = in->type, .scale = in->scales[channel], .zero_point = in->zero_points[channel]};
  return !es_needs_double(&own->plan) && prepare_passes(&own->plan) == ES_OK;
}

/* The family that runs the plan, if any, and its needs. */
static const es_kernel *generic_rows(const es_plan *plan, es_needs *needs) {
  if (long_rows_kernel.accepts(plan, needs)) return &long_rows_kernel;
  return rows_kernel.accepts(plan, needs) ? &rows_kernel : NULL;
}

static bool accepts(const es_plan *plan, es_needs *needs) {
  const es_tensor_info *out = &plan->output;
  if (!plan->input.channels || !plan->operation->writes_rows || plan->descriptor.inner != 1)
    return false;
  if (es_has_bias(plan) || out->type == ES_FLOAT64 || out->scale < 1e-30 || out->scale > 1e30)
    return false;
  if (!quantum_of(plan) || !generic_rows(plan, needs)) return false;
  needs->state = sizeof(state) + 3 * entries_of(&plan->input) * sizeof(real);
  return true;
}

static es_status prepare(es_plan *plan) {
  state *s = plan->state;
  const es_tensor_info *in = &plan->input;
  const double quantum = quantum_of(plan);
  const size_t entries = entries_of(in);
  s->layout = (es_tensor_info){.channels = entries, .channel_stride = in->channel_stride};
  for (size_t start = 0; start < entries; start += in->channels)
    for (size_t i = 0; i < in->channels; i++) {
      const double gain = plan->descriptor.beta * in->scales[i],
                   head = rint(gain / quantum) * quantum;
      s->arrays[start + i] = (real)in->zero_points[i];
      s->arrays[start + i + entries] = (real)head;
      s->arrays[start + i + 2 * entries] = (real)(gain - head);
    }
  const es_status status = prepare_passes(plan);
  s->passes.exp = make_exp_gain(s->passes.gain = 1);
  return status;
}

static void run(const es_job *job) { generic_rows(job->plan, &(es_needs){0})->run(job); }

const es_kernel channel_rows_kernel = {"channel_rows", true, accepts, prepare, run};

#endif
