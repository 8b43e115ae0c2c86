/* Moving some consecutive members of a task between its tensors and flat arrays of reals. */
#ifndef ES_KERNELS_GROUPED_CHUNK_H
#define ES_KERNELS_GROUPED_CHUNK_H

#include "kernels/rows/staging/staging.h"
#include "task.h"

/* A thread's arrays of CHUNK reals. */
typedef struct chunk_buffers {
  real *logits;
  union {
    real *kept;    /* what the operation keeps from the sums for the results */
    real *results; /* each takes the place of what it is made of */
  };
  real *by_member[2]; /* on the way to or from a table: summands, or entries for each member */
  real *gradient, *spare;
} chunk_buffers;
#define CHUNK_BUFFERS (sizeof(chunk_buffers) / sizeof(real *))

typedef struct chunk {
  const task *task;
  size_t member, count; /* its first member, and its number of reals */
  grouping grouping;
  uint32_t bounds[2]; /* the `starts` of a piece of one large group */
  void *spare;        /* room for CHUNK reals, which each function here may overwrite */
} chunk;

/* Moves `c`, which starts zeroed, to the next chunk of the task, if there is one. */
#define next_chunk ES_NAME(next_chunk)
bool next_chunk(const task *t, void *spare, chunk *c);

/* Where the chunk lies in the output, if that holds reals and it is contiguous there; or NULL. */
#define chunk_output ES_NAME(chunk_output)
real *chunk_output(const chunk *c);

/* The logits of stage_block: in `buffer`, or in the input itself where that already holds them.
 * Per-channel input comes less the table of `shifts`, if there is one, before it is rounded. */
#define read_logits ES_NAME(read_logits)
const real *read_logits(const chunk *c, const real *shifts, real *buffer);

#define read_gradient ES_NAME(read_gradient)
const real *read_gradient(const chunk *c, real *buffer);

/* Writes all but the first `done` results, which the caller has put at chunk_output. */
#define write_results ES_NAME(write_results)
void write_results(const chunk *c, const real *results, size_t done);

#endif
