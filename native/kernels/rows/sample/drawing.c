/* From staged logits and a cut to one entry. */
#include "sample.h"

/* With `total`, it computes the terms; without, they are there already. */
INLINE double weigh(bool counts_ties, const draw *d, size_t count, cut kept, double *total) {
  const vreal maximum = v_set(d->maximum), lowest = v_set(kept.logit);
  const exp_gain gain = d->exp;
  const double tied_term = term_of(d, kept.logit);
  const real *logits = d->logits;
  real *terms = d->terms;
  double weight = 0;
  part *next = d->parts;
  for (size_t i = 0; i < count; weight += next++->weight) {
    vreal all = v_set(0), above = all;
    vbits tied = {0};
    for (const size_t stop = es_min(count, i + PART); i < stop; i += BUNDLE_LANES) {
      vreal t[BUNDLE];
      if (total) {
        EACH (u, BUNDLE) t[u] = v_load(logits + i + u * LANES) - maximum;
        v_exp_each(BUNDLE, t, gain);
        EACH (u, BUNDLE) v_store(terms + i + u * LANES, t[u]);
        all += v_add_each(BUNDLE, t);
        if (kept.logit == -INFINITY) continue;
      }
      EACH (u, BUNDLE) {
        const vreal v = v_load(logits + i + u * LANES);
        const vreal term = total ? t[u] : v_load(terms + i + u * LANES);
        t[u] = counts_ties ? v_select(v_less(lowest, v), term, v_set(0))
                           : v_clear(v_less(v, lowest), term);
        if (counts_ties) tied = v_tally(tied, v_equal(lowest, v));
      }
      above += v_add_each(BUNDLE, t);
    }
    if (total) *total += v_reduce_sum(all);
    *next =
        take_part(&kept, tied_term, v_reduce_sum(total && kept.logit == -INFINITY ? all : above),
                  (size_t)(int32_t)v_reduce_sum(v_from_counts(tied)));
  }
  return weight;
}

double find_terms(const draw *d, size_t count, cut kept, double *total) {
  double all = 0;
  const double weight = kept.ties == ALL_TIES ? weigh(false, d, count, kept, &all)
                                              : weigh(true, d, count, kept, &all);
  *total = all;
  return weight;
}

double weigh_parts(const draw *d, size_t count, cut kept) {
  return kept.ties == ALL_TIES ? weigh(false, d, count, kept, NULL)
                               : weigh(true, d, count, kept, NULL);
}

/* Rounding may leave the goal beyond the end. Each of these then picks the last that has weight. */

size_t pick_part(const part *parts, size_t count, double *goal) {
  size_t picked = 0;
  double left = *goal;
  for (size_t i = 0; i < count && !(left < 0); left -= parts[i++].weight)
    if (parts[i].weight > 0) picked = i, *goal = left;
  return picked;
}

size_t pick_entry(const draw *d, size_t count, real logit, double goal) {
  const size_t number = pick_part(d->parts, es_divide_up(count, PART), &goal);
  size_t ties = d->parts[number].ties, picked = number * PART;
  for (size_t i = picked, end = es_min(count, i + PART); i < end && !(goal < 0); i++) {
    const bool is_tie = (d->logits[i] == logit) & (ties > 0);
    const real term = d->terms[i] * (real)((d->logits[i] > logit) | is_tie);
    ties -= is_tie;
    picked = term > 0 ? i : picked;
    goal -= term;
  }
  return picked;
}
