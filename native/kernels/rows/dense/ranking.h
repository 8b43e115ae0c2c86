/* The k largest logits of a row, with ties to the lower index. */
#ifndef ES_KERNELS_RANKING_H
#define ES_KERNELS_RANKING_H

#include "dense.h"

typedef struct entry {
  real logit;
  size_t index;
} entry;

/* The best k entries so far: once full, a heap with the worst of them first. */
typedef struct ranking {
  entry *entries;
  size_t k, count;
} ranking;

/* Adds logits that lie `step` apart and have the indices from `first` on, in rising order. */
#define rank_logits ES_NAME(rank_logits)
void rank_logits(ranking *best, const real *values, size_t step, size_t first, size_t count);

/* Turns a full ranking into a list, best first. */
#define sort_ranking ES_NAME(sort_ranking)
void sort_ranking(ranking *best);

/* armv7's NEON always takes denormals for 0, so vectors cannot order logits that near it. */
static inline bool vectors_can_order(real logit) {
#if defined(ES_SIMD_NEON) && !defined(__aarch64__)
  return !(fabsf(logit) < FLT_MIN);
#else
  return (void)logit, true;
#endif
}

static inline bool could_rank(const ranking *best, real logit) {
  return best->count < best->k || logit > best->entries[0].logit || !vectors_can_order(logit);
}

#endif
