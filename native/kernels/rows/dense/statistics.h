/* Where a dense family meets an operation. The family finds the statistics of some rows, and the
 * operation's finisher makes the results of them. Neither knows which other it works with. */
#ifndef ES_KERNELS_STATISTICS_H
#define ES_KERNELS_STATISTICS_H

#include "dense.h"

/* In one `statistics`, unless the operation writes whole rows. It is no power of two, since lines
 * that long would collide in the cache. */
#define MAX_ROWS 224

/* Staged logits of each of the rows. */
typedef struct row_logits {
  const real *values;
  size_t row_step, step; /* from one row to the next, and from one position to the next */
} row_logits;

/* Of consecutive rows, which are numbered by outer and then by inner. Each array has an entry for
 * each row, and is padded to whole vectors. */
typedef struct statistics statistics;
struct statistics {
  const es_job *job;
  size_t row, rows;
  const real *maxima;
  const real *sums;  /* totals or rests: see keeps_terms */
  real *normalisers; /* the finisher fills these: reciprocals of totals, or logarithms of sums */
  void *scratch;     /* the finisher's own */
  bool side_by_side; /* whether each row has a lane, so that `row_step` is 1 */

  /* What a finisher may ask of the family. */
  row_logits (*read_chunk)(const statistics *s); /* only during `scan` */
  void (*write_rows)(const statistics *s);       /* each term or logit, normalised, to the output */
  void *family;                                  /* what those two need */
};

typedef struct finisher {
  /* These two may be NULL. The family calls `scan` on each chunk of the rows' positions in turn,
   * while it is in the cache. No logit of the chunk is above `ceiling`. Maxima are final by then,
   * but sums need not be. */
  size_t (*scratch_size)(const es_plan *plan, size_t rows);
  void (*scan)(const statistics *s, size_t position, size_t count, real ceiling);
  void (*finish)(const statistics *s);
} finisher;

#define softmax_finisher ES_NAME(softmax_finisher)
#define log_softmax_finisher ES_NAME(log_softmax_finisher)
#define top_k_finisher ES_NAME(top_k_finisher)
#define summary_finisher ES_NAME(summary_finisher)
extern const finisher softmax_finisher, log_softmax_finisher, top_k_finisher, summary_finisher;

static inline const finisher *finisher_of(const es_plan *plan) {
  switch (plan->descriptor.op) {
  case ES_SOFTMAX: return &softmax_finisher;
  case ES_LOG_SOFTMAX: return &log_softmax_finisher;
  case ES_TOP_K:
  case ES_LOG_TOP_K: return &top_k_finisher;
  default: return &summary_finisher;
  }
}

/* For up to `rows` rows at a time. */
static inline size_t finisher_scratch_size(const es_plan *plan, size_t rows) {
  const finisher *f = finisher_of(plan);
  return f->scratch_size ? es_round_up(f->scratch_size(plan, rows), ES_ALIGNMENT) : 0;
}

/* Fills the normalisers from rests. A row without a distribution gets NaN. */
static inline void find_log_sums(const statistics *s) {
  const real *rests = s->sums;
  real *log_sums = s->normalisers;
  EACH_VECTOR (i, s->rows) v_store(log_sums + i, v_log1p(v_load(rests + i)));
}

#define RESTAGED 64

/* Stages up to `count` logits of one row again, and returns how many. It is slow, so it serves rare
 * rows and single entries. */
static inline size_t restage(const es_job *job, size_t row, size_t position, size_t count,
                             real *values) {
  const es_descriptor *d = &job->plan->descriptor;
  const size_t first = es_index_in_row(row, position, d->length, d->inner);
  count = es_min(count, d->length - position);
  stage_block(job, d->inner == 1 ? flat_block(first, count) : (block){first, 1, count, d->inner, 1},
              values);
  return count;
}

#endif
