/* Sampling from any row, which is staged whole. */
#include "sample.h"

/* -inf for a row that holds NaN or +inf, too. */
static real maximum_of(const real *logits, size_t count) {
  vreal maxima[BUNDLE], spoilt = v_set(0);
  EACH (u, BUNDLE) maxima[u] = v_set(-INFINITY);
  for (size_t i = 0; i < count; i += BUNDLE_LANES) {
    vreal faults[BUNDLE];
    EACH (u, BUNDLE) {
      const vreal v = v_load(logits + i + u * LANES);
      maxima[u] = v_max(maxima[u], v);
      faults[u] = v_clear(v_less(v, v_set(INFINITY)), v_set(1));
    }
    spoilt += v_add_each(BUNDLE, faults);
  }
  EACH (u, BUNDLE) maxima[0] = v_max(maxima[0], maxima[u]);
  return v_reduce_sum(spoilt) > 0 ? -INFINITY : v_reduce_max(maxima[0]);
}

bool has_distribution(draw *d) {
  const size_t length = d->job->plan->descriptor.length;
  stage_logits(d, 0, length);
  set_maximum(d, maximum_of(d->logits, length));
  return d->maximum > -INFINITY;
}

static size_t first_position(const real *logits, real logit) {
  size_t i = 0;
  while (!v_any(v_equal(v_load(logits + i), v_set(logit)))) i += LANES;
  while (logits[i] != logit) i++;
  return i;
}

size_t draw_from_reals(draw *d) {
  if (!has_distribution(d)) return NO_TOKEN;
  if (is_greedy(d)) return first_position(d->logits, d->maximum);
  const size_t length = d->job->plan->descriptor.length;
  const entries listed = {d->logits, d->positions};
  size_t count = length;
  cut kept = has_top_k(d) ? cut_at_top_k(d, (entries){d->logits, NULL}, length) : KEEP_ALL;
  /* Where top-k leaves few, the rest of the work is on those alone. */
  if (has_top_k(d) && d->settings.top_k <= (double)(length / 2) && (real_bits)length == length) {
    count = keep_entries(d->logits, NULL, 0, length, kept, listed);
    fill(d->logits + count, BUNDLE_LANES, -INFINITY);
    kept = KEEP_ALL;
  }
  const bool has_top_p = d->settings.top_p < 1;
  if (!has_top_p) kept = stricter(kept, cut_at_min_p(d));
  double total, weight = find_terms(d, count, kept, &total);
  if (has_top_p) {
    const cut top_p = cut_at_top_p(d, (entries){d->logits, d->terms}, count, total, weight);
    kept = stricter(stricter(kept, top_p), cut_at_min_p(d));
    weight = weigh_parts(d, count, kept);
  }
  const size_t picked = pick_entry(d, count, kept.logit, d->settings.uniform * weight);
  return count < length ? position_at(listed, picked) : picked;
}
