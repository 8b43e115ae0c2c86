/* What the sampling kernels share. Each filter is a cut through the logits, and the strictest of
 * them holds. The draw then finds the part of the row, and within it the entry, at which the sum of
 * the kept terms passes its goal. */
#ifndef ES_KERNELS_SAMPLE_H
#define ES_KERNELS_SAMPLE_H

#include "kernels/maths.h"
#include "kernels/rows/order/order.h"
#include "ops/rows.h"

extern const es_kernel *const ES_KERNELS(sample)[];

#define NO_TOKEN SIZE_MAX

/* The entries in one part of the staged logits. */
#define PART (8 * BUNDLE_LANES)

typedef struct part {
  double weight; /* of the entries that it keeps */
  size_t ties;   /* that the cut has left at its start */
} part;

/* One row in progress, and a thread's memory. */
typedef struct draw {
  const es_job *job;
  size_t row;
  es_sampling settings;
  real maximum; /* these three give a logit's term */
  double gain;
  exp_gain exp;
  real *logits, *terms, *positions;
  entries spare;
  part *parts;
  size_t *tokens, token_count; /* the distinct ones to penalise */
  uint32_t *seen;              /* a bit for each token */
  void *histograms;
} draw;

/* Stages some of the row's logits, with the penalty, into `logits`. */
#define stage_logits ES_NAME(stage_logits)
void stage_logits(const draw *d, size_t first, size_t count);

#define list_tokens ES_NAME(list_tokens)
void list_tokens(draw *d);

/* Applies the penalty to each. */
#define penalise_all ES_NAME(penalise_all)
void penalise_all(const draw *d, const real *logits, size_t count, real *to);

static inline bool is_greedy(const draw *d) {
  return d->settings.temperature == 0 || d->settings.top_k == 1 || d->settings.top_p == 0;
}

static inline bool has_top_k(const draw *d) {
  return d->settings.top_k >= 1 && d->settings.top_k < (double)d->job->plan->descriptor.length;
}

#define set_maximum ES_NAME(set_maximum)
void set_maximum(draw *d, real maximum);

INLINE vreal terms_of(const draw *d, vreal logits) {
  return v_exp(logits - v_set(d->maximum), d->exp);
}

static inline double term_of(const draw *d, real logit) {
  return v_reduce_max(terms_of(d, v_set(logit)));
}

#define KEEP_ALL ((cut){-INFINITY, ALL_TIES})

static inline cut stricter(cut a, cut b) {
  return a.logit > b.logit || (a.logit == b.logit && a.ties < b.ties) ? a : b;
}

/* The tags of `e` count the entries that share each logit, or are NULL. */
#define cut_at_top_k ES_NAME(cut_at_top_k)
cut cut_at_top_k(const draw *d, entries e, size_t count);

/* The tags of `e` are weights. They add up to `total`, of which top-k has left `kept`. */
#define cut_at_top_p ES_NAME(cut_at_top_p)
cut cut_at_top_p(const draw *d, entries e, size_t count, double total, double kept);

#define cut_at_min_p ES_NAME(cut_at_min_p)
cut cut_at_min_p(const draw *d);

/* A part that has the weight `above` over the cut, and `tied` entries on it. It uses up ties. */
static inline part take_part(cut *kept, double tied_term, double above, size_t tied) {
  const size_t ties = kept->ties, taken = es_min(ties, tied);
  kept->ties -= taken;
  return (part){above + (double)taken * tied_term, ties};
}

/* Fills the terms and the parts of `count` staged logits, and returns the weight that the cut
 * keeps. `total` gets the weight of all. */
#define find_terms ES_NAME(find_terms)
double find_terms(const draw *d, size_t count, cut kept, double *total);

/* Fills the parts again for another cut. */
#define weigh_parts ES_NAME(weigh_parts)
double weigh_parts(const draw *d, size_t count, cut kept);

/* The part in which the running sum passes `goal`, which then counts from that part's start. */
#define pick_part ES_NAME(pick_part)
size_t pick_part(const part *parts, size_t count, double *goal);

/* Likewise the staged entry, once the parts are filled for a cut at `logit`. */
#define pick_entry ES_NAME(pick_entry)
size_t pick_entry(const draw *d, size_t count, real logit, double goal);

/* Each family gives the row's token, or NO_TOKEN if it has no distribution. */
#define draw_from_reals ES_NAME(draw_from_reals)
#define draw_from_bytes ES_NAME(draw_from_bytes)
size_t draw_from_reals(draw *d);
size_t draw_from_bytes(draw *d);

#define has_distribution ES_NAME(has_distribution)
bool has_distribution(draw *d);

#define histograms_size ES_NAME(histograms_size)
extern const size_t histograms_size;

#endif
