#include "summaries.h"

#define RESCAN 64

static size_t index_in_row(size_t row, size_t position, size_t length, size_t inner) {
  return inner == 1 ? row * length + position
                    : (row / inner * length + position) * inner + row % inner;
}

/* Stages up to RESCAN logits of a row again, for the rare rows that have no distribution. */
static size_t rescan(const es_job *job, size_t row, size_t position, real values[RESCAN]) {
  const es_descriptor *d = &job->plan->descriptor;
  const size_t first = index_in_row(row, position, d->length, d->inner);
  const size_t count = es_min(RESCAN, d->length - position);
  stage_block(job, d->inner == 1 ? flat_block(first, count) : (block){first, 1, count, d->inner, 1},
              values);
  return count;
}

/* NaN if the row holds one, or else +inf if it holds that, or else -inf. */
static real logsumexp_without_distribution(const es_job *job, size_t row) {
  real values[RESCAN], result = -INFINITY;
  for (size_t at = 0; at < job->plan->descriptor.length; at += RESCAN)
    for (size_t i = rescan(job, row, at, values); i-- > 0;) {
      if (isnan(values[i])) return NAN;
      if (values[i] > result) result = values[i];
    }
  return result;
}

static void store_result(const es_job *job, size_t index, double value) {
  if (job->plan->output.type == ES_FLOAT32)
    store_as(ES_FLOAT32, job->output, index, (real)value);
  else
    store_as(REAL_TYPE, job->output, index, (real)value);
}

void write_logsumexp(const es_job *job, size_t row, size_t count, const real *pivots,
                     const real *log_sums) {
  const es_plan *plan = job->plan;
  const double beta = plan->descriptor.beta, gain = input_gain(plan);
  const double origin = ((beta > 0) - (beta < 0)) * plan->input.zero_point;
  for (size_t i = 0; i < count; i++)
    store_result(job, row + i,
                 isnan(log_sums[i]) ? logsumexp_without_distribution(job, row + i)
                                    : gain * (pivots[i] - origin) + log_sums[i]);
}

static bool is_worse(entry a, entry b) {
  return (a.logit < b.logit) | ((a.logit == b.logit) & (a.index > b.index));
}

/* Puts `e` at `at`, or as far below it as the heap's order needs. */
static void sink(entry *heap, size_t count, size_t at, entry e) {
  for (size_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
    if (!is_worse(heap[child], e)) break;
    heap[at] = heap[child];
  }
  heap[at] = e;
}

void offer(ranking *best, const real *values, size_t step, size_t first, size_t count) {
  entry *heap = best->entries;
  const size_t k = best->k;
  size_t i = 0;
  if (best->count < k) {
    for (; i < count && best->count < k; i++)
      heap[best->count++] = (entry){load_as(REAL_TYPE, values, i * step), first + i};
    if (best->count < k) return;
    for (size_t at = k / 2; at-- > 0;) sink(heap, k, at, heap[at]);
  }
  while (i < count) {
    if (step == 1) {
      const vreal bar = v_set(heap[0].logit);
      while (i + BUNDLE_LANES <= count &&
             !v_any(v_less(bar, largest_of((logits){REAL_TYPE, values + i, LANES, BUNDLE}, bar))))
        i += BUNDLE_LANES;
      while (i + LANES <= count && !v_any(v_less(bar, v_load(values + i)))) i += LANES;
    }
    for (size_t stop = step == 1 ? es_min(count, i + LANES) : count; i < stop; i++) {
      real logit = load_as(REAL_TYPE, values, i * step);
      if (logit > heap[0].logit) sink(heap, k, 0, (entry){logit, first + i});
    }
  }
}

/* A row without a distribution has no order but that excluded entries come last. */
static void rank_without_distribution(const es_job *job, size_t row, ranking *best) {
  real values[RESCAN];
  best->count = 0;
  for (size_t at = 0; at < job->plan->descriptor.length && could_rank(best, 0); at += RESCAN) {
    const size_t count = rescan(job, row, at, values);
    for (size_t i = 0; i < count; i++) values[i] = values[i] == -INFINITY ? values[i] : 0;
    offer(best, values, 1, at, count);
  }
}

void write_top_k(const es_job *job, size_t row, ranking *best, real rest, real log_sum) {
  const es_descriptor *d = &job->plan->descriptor;
  const bool log = d->op == ES_LOG_TOP_K, undefined = isnan(log_sum);
  entry *sorted = best->entries;
  if (undefined) rank_without_distribution(job, row, best);
  for (size_t end = d->k; end-- > 1;) {
    const entry worst = sorted[0];
    sink(sorted, end, 0, sorted[end]);
    sorted[end] = worst;
  }
  const double gain = input_gain(job->plan);
  const exp_gain exp_of = make_exp_gain(gain);
  const size_t first = index_in_row(row, 0, d->k, d->inner);
  for (size_t at = 0; at < d->k; at += LANES) {
    const size_t count = es_min(LANES, d->k - at);
    real values[LANES] = {0};
    for (size_t i = 0; i < count; i++) values[i] = sorted[at + i].logit - sorted[0].logit;
    const vreal below = v_load(values);
    v_store(values, log ? v_fms(below, v_set((real)gain), v_set(log_sum))
                        : v_exp(below, exp_of) / v_set(1 + rest));
    for (size_t i = 0; i < count; i++) {
      const int64_t index = (int64_t)sorted[at + i].index;
      const size_t to = first + (at + i) * d->inner;
      if (undefined) {
        uint8_t keep = 1;
        if (job->mask)
          keep = *es_mask_read(job->mask, index_in_row(row, (size_t)index, d->length, d->inner), 1,
                               &keep);
        values[i] = keep ? NAN : log ? -INFINITY : 0;
      }
      store_result(job, to, values[i]);
      memcpy((char *)job->indices + to * sizeof index, &index, sizeof index);
    }
  }
}
