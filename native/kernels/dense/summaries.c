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

/* A logit that at least k of `values` pass, and few more than k: the k-th best of the maxima of
 * GROUPS interleaved groups, found by bisection. It spares the heap most of its insertions. */
static real estimate_bar(const real *values, size_t count, size_t k) {
  enum { GROUPS = 128, VECTORS = GROUPS / LANES };
  if (k < 4 || 4 * k > 3 * GROUPS || count < 4 * GROUPS) return -INFINITY;
  vreal maxima[VECTORS], top = v_set(NO_PIVOT), negated_bottom = top;
  for (size_t i = 0; i < VECTORS; i++) {
    maxima[i] = largest_of((logits){REAL_TYPE, values + i * LANES, GROUPS, count / GROUPS},
                           v_set(NO_PIVOT));
    top = v_max(top, maxima[i]);
    negated_bottom = v_max(negated_bottom, v_set(0) - maxima[i]);
  }
  real bar = -INFINITY, low = -v_reduce_max(negated_bottom), high = v_reduce_max(top);
  for (int round = 0; round < 6; round++) {
    const real middle = low / 2 + high / 2;
    vbits above = {0};
    for (size_t i = 0; i < VECTORS; i++) above = v_tally(above, v_less(v_set(middle), maxima[i]));
    if (v_reduce_sum(v_from_counts(above)) >= (real)k)
      bar = low = middle;
    else
      high = middle;
  }
  return bar;
}

/* The position, from `i` on, of the next vector that may hold a logit above `bar`. */
INLINE size_t skip_below(real bar, const real *values, size_t i, size_t count) {
  if (!vectors_can_order(bar)) return i;
  const vreal v = v_set(bar);
  while (i + BUNDLE_LANES <= count &&
         !v_any(v_less(v, largest_of((logits){REAL_TYPE, values + i, LANES, BUNDLE}, v))))
    i += BUNDLE_LANES;
  while (i + LANES <= count && !v_any(v_less(v, v_load(values + i)))) i += LANES;
  return i;
}

void offer(ranking *best, const real *values, size_t step, size_t first, size_t count) {
  entry *heap = best->entries;
  const size_t k = best->k;
  size_t filled = best->count;
  real bar = filled == k            ? heap[0].logit
             : !filled && step == 1 ? estimate_bar(values, count, k)
                                    : -INFINITY;
  for (size_t i = 0; i < count;) {
    const bool takes_all = filled < k && bar == -INFINITY;
    if (step == 1 && !takes_all) i = skip_below(bar, values, i, count);
    for (const size_t stop = es_min(count, i + LANES); i < stop; i++) {
      const entry e = {load_as(REAL_TYPE, values, i * step), first + i};
      if (!(e.logit > bar) && !(takes_all && filled < k)) continue;
      if (filled == k) {
        sink(heap, k, 0, e);
      } else {
        heap[filled++] = e;
        if (filled < k) continue;
        for (size_t at = k / 2; at-- > 0;) sink(heap, k, at, heap[at]);
      }
      bar = heap[0].logit;
    }
  }
  best->count = filled;
}

void rank_again(const es_job *job, size_t row, ranking *best, bool has_order) {
  real values[RESCAN];
  best->count = 0;
  for (size_t at = 0; at < job->plan->descriptor.length && (has_order || could_rank(best, 0));
       at += RESCAN) {
    const size_t count = rescan(job, row, at, values);
    for (size_t i = 0; !has_order && i < count; i++)
      values[i] = values[i] == -INFINITY ? values[i] : 0;
    offer(best, values, 1, at, count);
  }
}

void write_top_k(const es_job *job, size_t row, ranking *best, real rest, real log_sum) {
  const es_descriptor *d = &job->plan->descriptor;
  const bool log = d->op == ES_LOG_TOP_K, undefined = isnan(log_sum);
  entry *sorted = best->entries;
  if (undefined) rank_again(job, row, best, false);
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
