/* Any operation that gives one number for each row. It needs no vectors, so this hands it the
 * statistics as doubles, in units of z. */
#include "statistics.h"

/* NaN if the row holds one, or else +inf if it holds that, or else -inf. */
static real maximum_without_distribution(const es_job *job, size_t row) {
  real values[RESTAGED], maximum = -INFINITY;
  for (size_t at = 0; at < job->plan->descriptor.length; at += RESTAGED)
    for (size_t i = restage(job, row, at, RESTAGED, values); i-- > 0;) {
      if (isnan(values[i])) return NAN;
      if (values[i] > maximum) maximum = values[i];
    }
  return maximum;
}

static double shifted(const es_summary *summary, size_t i, size_t position) {
  const statistics *s = summary->family;
  real logit;
  restage(s->job, s->row + i, position, 1, &logit);
  return input_gain(s->job->plan) * ((double)logit - s->maxima[i]);
}

static void finish(const statistics *s) {
  const es_plan *plan = s->job->plan;
  const double gain = input_gain(plan), zero = staged_zero(plan);
  const real *staged_maxima = s->maxima, *normalisers = s->normalisers;
  double maxima[MAX_ROWS], log_sums[MAX_ROWS];
  find_log_sums(s);
  EACH_VECTOR (i, s->rows) {
    for (size_t lane = 0; lane < LANES; lane++) { /* a fixed count, which becomes vectors */
      maxima[i + lane] = gain * (staged_maxima[i + lane] - zero);
      log_sums[i + lane] = normalisers[i + lane];
    }
    if (v_count(v_equal(v_load(normalisers + i), v_load(normalisers + i))) == LANES) continue;
    for (size_t at = i; at < es_min(i + LANES, s->rows); at++)
      if (isnan(log_sums[at])) maxima[at] = maximum_without_distribution(s->job, s->row + at);
  }
  es_rows_of(plan)->rules.summarise(
      &(es_summary){s->job, s->row, s->rows, maxima, log_sums, shifted, s});
}

const finisher summary_finisher = {.finish = finish};
