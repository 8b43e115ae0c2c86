/* Moving some consecutive members of a part between its tensors and flat arrays of reals. */
#ifndef ES_KERNELS_GROUPED_CHUNK_H
#define ES_KERNELS_GROUPED_CHUNK_H

#include "kernels/staging.h"
#include "part.h"

typedef struct chunk {
  const part *part;
  size_t member, count; /* its first member, and its number of reals */
  grouping grouping;
  uint32_t bounds[2]; /* the `starts` of a piece of one large group */
  void *spare;        /* room for CHUNK reals, which each function here may overwrite */
} chunk;

/* Where the chunk lies in a tensor of reals, if it is contiguous there; or else NULL. */
static inline real *chunk_within(const chunk *c, const void *tensor) {
  const part *p = c->part;
  const size_t inner = p->job->plan->descriptor.inner;
  return p->order || p->grouping.width != inner ? NULL
                                                : (real *)tensor + p->first + c->member * inner;
}

/* The logits of stage_block: in `buffer`, or in the input itself where that already holds them.
 * Per-channel input comes less the `origins` table, if there is one, before it is rounded. */
#define read_logits ES_NAME(read_logits)
const real *read_logits(const chunk *c, const real *origins, real *buffer);

#define read_gradient ES_NAME(read_gradient)
const real *read_gradient(const chunk *c, real *buffer);

#define write_results ES_NAME(write_results)
void write_results(const chunk *c, const real *results);

#endif
