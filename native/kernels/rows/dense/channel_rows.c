/* Softmax and log-softmax of per-channel input along the last axis, in float. A float cannot hold
 * z = beta * scale * steps closely enough, but it can hold z less a shift near the row's maximum.
 *
 * Each beta * scale is split into a head and a tail. The heads are multiples of one quantum, so
 * coarse that their products with steps, and the differences of those, are exact. The largest
 * product in a row is its shift, and a staged logit is then rounded once. */
#include "shifted_logits.h"

/* Where each element has the next channel, the arrays repeat to make runs at least this long. */
#define SHORTEST_RUN 256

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

/* The family that runs the plan, if any, and its needs. */
static const es_kernel *generic_rows(const es_plan *plan, es_needs *needs) {
  if (long_rows_kernel.accepts(plan, needs)) return &long_rows_kernel;
  return rows_kernel.accepts(plan, needs) ? &rows_kernel : NULL;
}

static bool accepts(const es_plan *plan, es_needs *needs) {
  const es_tensor_info *out = &plan->output;
  if (!plan->input.channels || !es_writes_rows(plan) || plan->descriptor.inner != 1) return false;
  if (es_has_bias(plan) || out->type == ES_FLOAT64 || out->scale < 1e-30 || out->scale > 1e30)
    return false;
  if (!quantum_of(plan) || !generic_rows(plan, needs)) return false;
  needs->state = sizeof(channel_state) + 3 * entries_of(&plan->input) * sizeof(real);
  return true;
}

static es_status prepare(es_plan *plan) {
  channel_state *s = plan->state;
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
