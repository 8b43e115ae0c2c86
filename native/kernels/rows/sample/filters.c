/* What each setting does to a row. */
#include "kernels/rows/staging/staging.h"
#include "sample.h"

/* Rounding must not tip an entry that lies on a filter's very edge. So top-p's goal is this share
 * lower, and min-p reaches this share further below the maximum. */
#define TOP_P_SLACK 0x1p-20
#define MIN_P_SLACK 0x1p-18

static double within(double value, double lowest, double highest) {
  return value < lowest ? lowest : value > highest ? highest : value;
}

INLINE real with_penalty(real logit, double zero, double penalty) {
  const double z = logit - zero,
               both[] = {z * penalty, z / penalty}; /* a branch would be a toss-up */
  return isfinite(logit) ? (real)within(zero + both[z > 0], -REAL_MAX, REAL_MAX) : logit;
}

void penalise_all(const draw *d, const real *logits, size_t count, real *to) {
  const double zero = staged_zero(d->job->plan), penalty = d->settings.repetition_penalty;
  for (size_t i = 0; i < count; i++) to[i] = with_penalty(logits[i], zero, penalty);
}

void list_tokens(draw *d) {
  const es_plan *plan = d->job->plan;
  const es_row_arguments *arguments = d->job->arguments;
  const size_t length = plan->descriptor.length, given = arguments->previous_count;
  const es_type type = plan->types[ES_PREVIOUS];
  const void *previous = given ? d->job->data[ES_PREVIOUS] : NULL;
  size_t count = 0, *tokens = d->tokens;
  uint32_t *seen = d->seen;
  if (given && d->settings.repetition_penalty != 1) {
    memset(seen, 0, es_divide_up(length, 32) * sizeof *seen);
    for (size_t i = d->row * given, end = i + given; i < end; i++) {
      const uint64_t token = (uint64_t)es_load_position(type, previous, i);
      if (token >= length) continue; /* padding */
      tokens[count] = (size_t)token;
      count += ~seen[token / 32] >> token % 32 & 1;
      seen[token / 32] |= 1u << token % 32;
    }
  }
  d->token_count = count;
}

void stage_logits(const draw *d, size_t first, size_t count) {
  enum { CHUNK = 8192 / sizeof(real) };
  const es_plan *plan = d->job->plan;
  const size_t start = d->row * plan->descriptor.length + first;
  real *logits = d->logits;
  for (size_t at = 0; at < count; at += CHUNK)
    stage_block(d->job, flat_block(start + at, es_min(CHUNK, count - at)), logits + at);
  fill(logits + count, BUNDLE_LANES, -INFINITY);
  const double zero = staged_zero(plan), penalty = d->settings.repetition_penalty;
  for (size_t i = 0; i < d->token_count; i++) {
    const size_t at = d->tokens[i] - first;
    if (at < count) logits[at] = with_penalty(logits[at], zero, penalty);
  }
}

void set_maximum(draw *d, real maximum) {
  const double temperature = is_greedy(d) ? 1 : d->settings.temperature;
  /* Only steps of integers pass these limits, and their terms are 0 or 1 long before. */
  const double limit = ES_REAL_BITS == 32 ? 1e30 : 1e130;
  d->maximum = maximum;
  d->gain = within(input_gain(d->job->plan) / temperature, 1 / limit, limit);
  d->exp = make_exp_gain(d->gain);
}

cut cut_at_top_k(const draw *d, entries e, size_t count) {
  const double length = (double)d->job->plan->descriptor.length;
  const boundary b = find_boundary(e, count, length, d->settings.top_k, d->spare);
  return (cut){b.logit, !e.tags && b.takes_all_ties ? ALL_TIES : (size_t)b.missing};
}

cut cut_at_top_p(const draw *d, entries e, size_t count, double total, double kept) {
  const double goal = d->settings.top_p * kept * (1 - TOP_P_SLACK);
  if (!(goal > 1)) return (cut){d->maximum, 1};
  const boundary b = find_boundary(e, count, total, goal, d->spare);
  const double ties = ceil(b.missing / term_of(d, b.logit));
  /* With fewer entries than that, one of them may stand for many equal logits. */
  if (b.takes_all_ties && count == d->job->plan->descriptor.length) return (cut){b.logit, ALL_TIES};
  return (cut){b.logit, ties < (double)d->job->plan->descriptor.length ? (size_t)ties : ALL_TIES};
}

cut cut_at_min_p(const draw *d) {
  if (!(d->settings.min_p > 0 && d->settings.min_p <= 1)) return KEEP_ALL;
  const double reach = log(d->settings.min_p) * (1 + MIN_P_SLACK) / d->gain;
  const real logit = (real)within(d->maximum + reach, -REAL_MAX, REAL_MAX);
  return (cut){logit, (double)logit - d->maximum < reach ? 0 : ALL_TIES};
}
