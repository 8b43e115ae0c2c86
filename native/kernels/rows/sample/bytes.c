/* Sampling from 8-bit logits. A histogram of each of the row's segments decides the cut, and which
 * segment holds the token. Only that one is staged. */
#include "sample.h"

#define SEGMENTS 16
#define CLASSES 512 /* each stored byte, and then each with the penalty */
#define TALLIES 8   /* taken in turn, so that equal neighbours do not wait for each other */

typedef struct histograms {
  real counts[SEGMENTS][CLASSES];
  real logits[CLASSES + 64], weights[CLASSES + 64], terms[CLASSES], row_counts[CLASSES + 64];
  uint32_t tallies[TALLIES][512 + 16], so_far[256]; /* masked bytes count from 256 on */
} histograms;

const size_t histograms_size = sizeof(histograms);

INLINE void count_bytes(histograms *h, const uint8_t *x, const uint8_t *mask, size_t count,
                        real *restrict counts) {
  size_t i = 0;
  for (; i + TALLIES <= count; i += TALLIES) {
    uint32_t words[TALLIES / 4], flags[TALLIES / 4]; /* fewer loads than a byte at a time */
    memcpy(words, x + i, sizeof words);
    if (mask) memcpy(flags, mask + i, sizeof flags);
    EACH (t, TALLIES)
      h->tallies[t][(words[t / 4] >> t % 4 * 8 & 255) +
                    (mask ? ((flags[t / 4] >> t % 4 * 8 & 255) - 1) & 256 : 0)]++;
  }
  for (; i < count; i++) h->tallies[0][x[i]] += !mask || mask[i];
  for (size_t byte = 0; byte < 256; byte++) {
    uint32_t sum = 0;
    EACH (t, TALLIES) sum += h->tallies[t][byte];
    counts[byte] = (real)(int32_t)(sum - h->so_far[byte]);
    h->so_far[byte] = sum;
  }
}

/* Fills the counts, and returns how many classes there are. */
static size_t count_classes(const draw *d, histograms *h, size_t segment) {
  const size_t length = d->job->plan->descriptor.length, tokens = d->token_count;
  const uint8_t *x = (const uint8_t *)d->job->input + d->row * length;
  const uint8_t *mask = es_mask_of(d->job)
                            ? es_view_read(es_mask_of(d->job), d->row * length, length, d->terms)
                            : NULL;
  memset(h->tallies, 0, sizeof h->tallies);
  memset(h->so_far, 0, sizeof h->so_far);
  for (size_t s = 0; s * segment < length; s++) {
    const size_t first = s * segment, count = es_min(segment, length - first);
    if (mask)
      count_bytes(h, x + first, mask + first, count, h->counts[s]);
    else
      count_bytes(h, x + first, NULL, count, h->counts[s]);
    if (tokens) fill(h->counts[s] + 256, 256, 0);
  }
  for (size_t i = 0; i < tokens; i++) {
    const size_t token = d->tokens[i];
    real *counts = h->counts[(uint32_t)token / (uint32_t)segment] + x[token];
    const real is_kept = !mask || mask[token];
    counts[0] -= is_kept, counts[256] += is_kept;
  }
  return tokens ? CLASSES : 256;
}

/* Fills the row's counts and the logits, with -inf for an empty class, and returns the maximum. */
static real list_classes(const draw *d, histograms *h, size_t classes, size_t segments) {
  const int32_t flip = d->job->plan->input.type == ES_INT8 ? 128 : 0;
  for (int32_t byte = 0; byte < 256; byte++) h->logits[byte] = (real)((byte ^ flip) - flip);
  penalise_all(d, h->logits, classes - 256, h->logits + 256);
  vreal maxima = v_set(-INFINITY);
  EACH_VECTOR (c, classes) {
    vreal count = v_set(0);
    for (size_t s = 0; s < segments; s++) count += v_load(h->counts[s] + c);
    const vreal logits = v_select(v_less(v_set(0), count), v_load(h->logits + c), v_set(-INFINITY));
    v_store(h->row_counts + c, count);
    v_store(h->logits + c, logits);
    maxima = v_max(maxima, logits);
  }
  return v_reduce_max(maxima);
}

static part weigh_classes(const draw *d, const histograms *h, const real *counts, size_t classes,
                          cut *kept) {
  const vreal lowest = v_set(kept->logit), zero = v_set(0);
  vreal tied = zero;
  double above = 0;
  for (size_t c = 0; c < classes;) {
    vreal sum = zero;
    for (const size_t stop = es_min(classes, c + 32 * LANES); c < stop; c += LANES) {
      const vreal logits = v_load(h->logits + c), count = v_load(counts + c);
      sum += v_select(v_less(lowest, logits), count * v_load(h->terms + c), zero);
      tied += v_select(v_equal(lowest, logits), count, zero);
    }
    above += v_reduce_sum(sum);
  }
  return take_part(kept, term_of(d, kept->logit), above, (size_t)v_reduce_sum(tied));
}

static cut find_cut(const draw *d, histograms *h, size_t classes) {
  if (is_greedy(d)) return (cut){d->maximum, 1};
  cut kept =
      has_top_k(d) ? cut_at_top_k(d, (entries){h->logits, h->row_counts}, classes) : KEEP_ALL;
  if (d->settings.top_p < 1) {
    EACH_VECTOR (c, classes)
      v_store(h->weights + c, v_load(h->row_counts + c) * v_load(h->terms + c));
    cut all = KEEP_ALL, top_k = kept;
    const double total = weigh_classes(d, h, h->row_counts, classes, &all).weight,
                 left = weigh_classes(d, h, h->row_counts, classes, &top_k).weight;
    kept = stricter(kept, cut_at_top_p(d, (entries){h->logits, h->weights}, classes, total, left));
  }
  return stricter(kept, cut_at_min_p(d));
}

size_t draw_from_bytes(draw *d) {
  histograms *h = d->histograms;
  const size_t length = d->job->plan->descriptor.length;
  const size_t segment = es_round_up(es_divide_up(length, SEGMENTS), 1024),
               segments = es_divide_up(length, segment), classes = count_classes(d, h, segment);
  set_maximum(d, list_classes(d, h, classes, segments));
  if (d->maximum == -INFINITY) return NO_TOKEN;
  EACH_VECTOR (c, classes) v_store(h->terms + c, terms_of(d, v_load(h->logits + c)));

  cut kept = find_cut(d, h, classes);
  part parts[SEGMENTS];
  double total = 0;
  for (size_t s = 0; s < segments; s++)
    total += (parts[s] = weigh_classes(d, h, h->counts[s], classes, &kept)).weight;
  double goal = d->settings.uniform * total;
  const size_t picked = pick_part(parts, segments, &goal), first = picked * segment,
               count = es_min(segment, length - first);
  stage_logits(d, first, count);
  find_terms(d, count, (cut){kept.logit, parts[picked].ties}, &total);
  return first + pick_entry(d, count, kept.logit, goal);
}
