/* Per-channel input whose (q - zero_point) * scale has more bits than the result can afford to lose
 * to a double: for a float64 output, or huge logits. All other per-channel input is decoded to
 * double and takes the vector kernels. */
#include <math.h>

#include "decoders/decoders.h"
#include "ops/rows.h"

/* Beyond this, half an ulp of z as a double could show in a float32 result. */
#define LARGEST_SAFE_Z 0x1p27

typedef struct row {
  const es_job *job;
  size_t number;
  size_t first; /* the index of its first element */
  /* Its maximum, rounded, and what that rounding left over. */
  double rough_maximum, maximum_error;
} row;

static bool accepts(const es_plan *plan, es_needs *needs) {
  (void)needs;
  const es_tensor_info *in = &plan->input;
  const bool finishes = es_is_softmax(plan->descriptor.op) || es_rows_of(plan)->rules.summarise;
  if (!in->channels || !finishes || plan->descriptor.groups || es_has_bias(plan)) return false;
  double scale = 0;
  for (size_t i = 0; i < in->channels; i++) scale = in->scales[i] > scale ? in->scales[i] : scale;
  return plan->output.type == ES_FLOAT64 ||
         fabs(plan->descriptor.beta) * scale * 65535 > LARGEST_SAFE_Z;
}

static size_t index_of(const row *r, size_t i) {
  return r->first + i * r->job->plan->descriptor.inner;
}

static bool is_kept(const row *r, size_t i) { return !es_is_masked(r->job, r->number, i); }

static double load(es_type type, const char *tensor, size_t index) {
  switch (type) {
#define LOAD(name, constant, stored_type)                                                          \
  case constant: {                                                                                 \
    stored_type stored;                                                                            \
    memcpy(&stored, tensor + index * sizeof stored, sizeof stored);                                \
    return es_decode_##name(stored);                                                               \
  }
    ES_EACH_TYPE(LOAD)
  }
  return NAN;
}

static void store(const es_tensor_info *out, char *tensor, size_t index, double value) {
  size_t channel = out->channels ? es_channel_of(out, index) : 0;
  if (out->channels)
    value = value / out->scales[channel] + out->zero_points[channel];
  else if (es_is_quantized(out->type))
    value = value / out->scale + out->zero_point;
  switch (out->type) {
#define STORE(name, constant, stored_type)                                                         \
  case constant: {                                                                                 \
    stored_type stored = es_encode_##name(value);                                                  \
    memcpy(tensor + index * sizeof stored, &stored, sizeof stored);                                \
    break;                                                                                         \
  }
    ES_EACH_TYPE(STORE)
  }
}

/* Entry i, with the sign of beta, less the row's maximum. Steps have 17 bits, so their
 * products with a 32-bit head of the scale and with its tail are both exact. */
static double relative(const row *r, size_t i) {
  if (!is_kept(r, i)) return -INFINITY;
  const es_plan *plan = r->job->plan;
  const es_tensor_info *in = &plan->input;
  size_t index = index_of(r, i), channel = es_channel_of(in, index);
  double sign = (plan->descriptor.beta > 0) - (plan->descriptor.beta < 0);
  double steps = sign * (load(in->type, r->job->input, index) - in->zero_points[channel]);
  double scale = in->scales[channel], split = scale * (0x1p21 + 1), head = split - (split - scale);
  return (steps * head - r->rough_maximum) + steps * (scale - head) - r->maximum_error;
}

static double find_maximum(const row *r) {
  double maximum = -INFINITY;
  for (size_t i = 0; i < r->job->plan->descriptor.length; i++)
    maximum = fmax(maximum, relative(r, i));
  return maximum;
}

static double gain_of(const es_plan *plan) {
  return plan->descriptor.beta ? fabs(plan->descriptor.beta) : 1;
}

static double shifted(const es_summary *s, size_t i, size_t position) {
  (void)i;
  return gain_of(s->job->plan) * relative(s->family, position);
}

static void run_row(row r) {
  const es_plan *plan = r.job->plan;
  const size_t length = plan->descriptor.length;
  const double gain = gain_of(plan);
  r.rough_maximum = find_maximum(&r);
  r.maximum_error = find_maximum(&r);

  double rest = 0, error = 0; /* Kahan's sum, without the first maximum */
  bool seen_maximum = false;
  for (size_t i = 0; i < length; i++) {
    double d = relative(&r, i), term = (d == 0 && !seen_maximum ? 0 : exp(gain * d)) - error;
    double sum = rest + term;
    seen_maximum |= d == 0;
    error = (sum - rest) - term;
    rest = sum;
  }
  const double log_sum = log1p(rest);
  if (es_rows_of(plan)->rules.summarise) {
    const bool is_empty = !seen_maximum; /* all of it is masked */
    es_rows_of(plan)->rules.summarise(
        &(es_summary){r.job, r.number, 1, &(double){gain * r.rough_maximum},
                      &(double){is_empty ? NAN : log_sum}, shifted, &r});
    return;
  }
  const bool log = plan->descriptor.op == ES_LOG_SOFTMAX;
  for (size_t i = 0; i < length; i++) {
    double d = gain * relative(&r, i), y = log ? d - log_sum : exp(d) / (1 + rest);
    store(&plan->output, r.job->output, index_of(&r, i), is_kept(&r, i) ? y : log ? -INFINITY : 0);
  }
}

static void run_rows(const es_job *job, size_t first, size_t end, void *scratch) {
  (void)scratch;
  const es_descriptor *d = &job->plan->descriptor;
  for (size_t i = first; i < end; i++)
    run_row((row){.job = job, .number = i, .first = es_index_in_row(i, 0, d->length, d->inner)});
}

static void run(const es_job *job) {
  const es_descriptor *d = &job->plan->descriptor;
  es_parallel(job, run_rows, job->outer * d->inner, 32 * d->length); /* about that much slower */
}

static const es_kernel channels = {
    .family = "channels", .takes_mask = true, .accepts = accepts, .run = run};

const es_kernel *const es_exact_channels_kernels[] = {&channels, NULL};
