/* A part is some whole groups and a tile of their columns: the unit of work, and of threading. */
#ifndef ES_KERNELS_GROUPED_PART_H
#define ES_KERNELS_GROUPED_PART_H

#include "folds.h"

/* The reals that pass through the L1 cache together. A part either fits one such chunk, and is read
 * once, or streams: it is one large group, or scattered groups, and is read for each pass. */
#define CHUNK 2048

static inline size_t chunk_members(size_t inner) { return CHUNK / es_min(inner, TILE); }

/* Per-channel input times the sign of beta, as two tensors that decode without rounding. */
typedef struct split_input {
  es_tensor_info head, tail;
} split_input;

typedef struct part {
  const es_job *job;
  size_t first;          /* the element at position 0 of its first column */
  const uint32_t *order; /* the position of each member, or NULL for 0, 1, 2, ... */
  grouping grouping;     /* with neither `slots` nor `starts`, one group */
  const split_input *split;
  /* Softmax adds `epsilon` to each sum. Logsumexp puts group i in row ids[i], or i, from `result`.
   */
  real epsilon;
  const uint32_t *ids;
  size_t result;
} part;

/* The scratch memory for parts whose scattered groups and columns make at most so many entries. */
#define part_scratch_size ES_NAME(part_scratch_size)
size_t part_scratch_size(const es_plan *plan, size_t scattered_entries);

/* Does the job's operation on one part. */
#define run_part ES_NAME(run_part)
void run_part(const part *p, void *scratch);

#endif
