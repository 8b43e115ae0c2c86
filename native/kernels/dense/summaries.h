/* The operations that give a few numbers for each row: logsumexp and top-k. Rows are numbered in
 * the order of the output: outer first, then inner. */
#ifndef ES_KERNELS_SUMMARIES_H
#define ES_KERNELS_SUMMARIES_H

#include "dense.h"

/* The logsumexp of `count` consecutive rows. A NaN among `log_sums` sends it back to the input. */
#define write_logsumexp ES_NAME(write_logsumexp)
void write_logsumexp(const es_job *job, size_t row, size_t count, const real *pivots,
                     const real *log_sums);

typedef struct entry {
  real logit;
  size_t index;
} entry;

/* The best k entries so far: once full, a heap with the worst of them first. */
typedef struct ranking {
  entry *entries;
  size_t k, count;
} ranking;

/* Offers logits that lie `step` apart and have the indices from `first` on, in rising order. */
#define offer ES_NAME(offer)
void offer(ranking *best, const real *values, size_t step, size_t first, size_t count);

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

/* Ranks a row from the input, one entry at a time. Unless it `has_order`, only that excluded
 * entries come last. */
#define rank_again ES_NAME(rank_again)
void rank_again(const es_job *job, size_t row, ranking *best, bool has_order);

/* Sorts a row's ranking into the outputs. */
#define write_top_k ES_NAME(write_top_k)
void write_top_k(const es_job *job, size_t row, ranking *best, real rest, real log_sum);

#endif
