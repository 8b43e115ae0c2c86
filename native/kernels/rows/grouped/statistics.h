/* The maxima and sums of a task's groups. An operation says what to sum, and finishes the sums. */
#ifndef ES_KERNELS_GROUPED_STATISTICS_H
#define ES_KERNELS_GROUPED_STATISTICS_H

#include "chunk.h"

#define MAX_SUMS 2

typedef struct statistics statistics;

/* What an operation makes of one chunk. Each array has a real for each of the chunk's. */
typedef struct member_values {
  real *kept;                     /* what its results are made of */
  const real *gradient;           /* that of the forward output, if the operation has one */
  const real *summands[MAX_SUMS]; /* what each of its sums adds up */
} member_values;

/* Fills `kept` from a chunk's logits. `buffers.by_member[0]` holds each one's maximum. */
typedef member_values members_fn(const statistics *s, const chunk *c, const real *logits,
                                 real *kept);

typedef struct finisher {
  size_t sums; /* 1 or 2. Only those take room, since a table may have millions of entries */
  members_fn *make_for_sums;
  members_fn *make_for_results; /* where a task streams, and so has lost them */
  /* `last` is what was made of the last chunk. */
  void (*finish)(const statistics *s, member_values last);
  bool keeps_in_output; /* the results need only `kept`, which may then wait in the output */
  bool rounds_logits;   /* its bound lets per-channel logits round before the shift */
} finisher;

/* Each table has an entry for each group and column. */
struct statistics {
  const task *task;
  const finisher *finisher;
  bool streams;
  size_t entries; /* of each table */
  chunk_buffers buffers;
  real *maxima;
  real *rough_maxima; /* per-channel input has these subtracted before it is rounded; or NULL */
  union { /* Tables may be large, so a finisher turns the sums into normalisers where they lie. */
    real *sums[MAX_SUMS];
    real *normalisers[MAX_SUMS];
  };
  long_sum *running_sums[MAX_SUMS]; /* where a task that streams builds them up */
};

/* The scratch memory for tasks whose scattered groups and columns make at most so many entries. */
#define statistics_size ES_NAME(statistics_size)
size_t statistics_size(const es_plan *plan, const finisher *f, size_t scattered_entries);

/* Lays the buffers and tables out in `scratch`. */
#define lay_out_statistics ES_NAME(lay_out_statistics)
statistics lay_out_statistics(const task *t, const finisher *f, void *scratch);

/* Fills the tables, and returns the members of the last chunk. */
#define find_statistics ES_NAME(find_statistics)
member_values find_statistics(const statistics *s);

/* The members of a chunk once more, for the results. */
#define members_again ES_NAME(members_again)
member_values members_again(const statistics *s, const chunk *c, member_values last);

#endif
