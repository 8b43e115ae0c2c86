#include "ranking.h"

static bool is_worse(entry a, entry b) {
  return (a.logit < b.logit) | ((a.logit == b.logit) & (a.index > b.index));
}

/* Puts `e` at `at`, or as far below it as the heap's order needs. */
static void sift_down(entry *heap, size_t count, size_t at, entry e) {
  for (size_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
    if (!is_worse(heap[child], e)) break;
    heap[at] = heap[child];
  }
  heap[at] = e;
}

/* A threshold that at least k of `values` pass, and few more than k. It spares the heap most of its
 * insertions. The values are dealt into groups, and bisection finds a level that the maxima of k
 * groups pass. */
static real estimate_threshold(const real *values, size_t count, size_t k) {
  enum { GROUPS = 128, VECTORS = GROUPS / LANES };
  if (k < 4 || 4 * k > 3 * GROUPS || count < 4 * GROUPS) return -INFINITY;
  vreal maxima[VECTORS], highest = v_set(NO_MAXIMUM), negated_lowest = highest;
  for (size_t i = 0; i < VECTORS; i++) {
    maxima[i] = lane_maxima_of(
        (logit_vectors){REAL_TYPE, values + i * LANES, GROUPS, count / GROUPS}, v_set(NO_MAXIMUM));
    highest = v_max(highest, maxima[i]);
    negated_lowest = v_max(negated_lowest, v_set(0) - maxima[i]);
  }
  real threshold = -INFINITY, low = -v_reduce_max(negated_lowest), high = v_reduce_max(highest);
  for (int round = 0; round < 6; round++) {
    const real middle = low / 2 + high / 2;
    vbits above = {0};
    for (size_t i = 0; i < VECTORS; i++) above = v_tally(above, v_less(v_set(middle), maxima[i]));
    if (v_reduce_sum(v_from_counts(above)) >= (real)k)
      threshold = low = middle;
    else
      high = middle;
  }
  return threshold;
}

/* The position, from `i` on, of the next vector that may hold a logit above `threshold`. */
INLINE size_t skip_below(real threshold, const real *values, size_t i, size_t count) {
  if (!vectors_can_order(threshold)) return i;
  const vreal v = v_set(threshold);
  while (
      i + BUNDLE_LANES <= count &&
      !v_any(v_less(v, lane_maxima_of((logit_vectors){REAL_TYPE, values + i, LANES, BUNDLE}, v))))
    i += BUNDLE_LANES;
  while (i + LANES <= count && !v_any(v_less(v, v_load(values + i)))) i += LANES;
  return i;
}

INLINE void rank(bool contiguous, ranking *best, const real *values, size_t step, size_t first,
                 size_t count) {
  entry *heap = best->entries;
  const size_t k = best->k;
  size_t filled = best->count;
  real threshold = filled == k             ? heap[0].logit
                   : !filled && contiguous ? estimate_threshold(values, count, k)
                                           : -INFINITY;
  for (size_t i = 0; i < count;) {
    const bool takes_all = filled < k && threshold == -INFINITY;
    if (contiguous && !takes_all) i = skip_below(threshold, values, i, count);
    for (const size_t stop = contiguous ? es_min(count, i + LANES) : count; i < stop; i++) {
      const entry e = {load_as(REAL_TYPE, values, i * step), first + i};
      if (!(e.logit > threshold) && !(takes_all && filled < k)) continue;
      if (filled == k) {
        sift_down(heap, k, 0, e);
      } else {
        heap[filled++] = e;
        if (filled < k) continue;
        for (size_t at = k / 2; at-- > 0;) sift_down(heap, k, at, heap[at]);
      }
      threshold = heap[0].logit;
    }
  }
  best->count = filled;
}

void rank_logits(ranking *best, const real *values, size_t step, size_t first, size_t count) {
  if (step == 1)
    rank(true, best, values, 1, first, count);
  else
    rank(false, best, values, step, first, count);
}

void sort_ranking(ranking *best) {
  entry *heap = best->entries;
  for (size_t end = best->k; end-- > 1;) {
    const entry worst = heap[0];
    sift_down(heap, end, 0, heap[end]);
    heap[end] = worst;
  }
}
