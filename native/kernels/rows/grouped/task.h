/* A task is a batch of groups and up to MAX_WIDTH of their columns: what one thread takes at a
 * time. */
#ifndef ES_KERNELS_GROUPED_TASK_H
#define ES_KERNELS_GROUPED_TASK_H

#include "grouping.h"

/* The reals that pass through the first-level cache together. A task that fits one such chunk is
 * read once. One large group, or scattered groups, must stream: they are read for each pass. */
#define CHUNK 2048

static inline size_t chunk_members(size_t inner) { return CHUNK / es_min(inner, MAX_WIDTH); }

/* Per-channel input times the sign of beta, as two tensors that decode without rounding. */
typedef struct split_input {
  es_tensor_info head, tail;
} split_input;

typedef struct task {
  const es_job *job;
  size_t first;          /* the element at position 0 of its first column */
  const uint32_t *order; /* the position of each member, or NULL for 0, 1, 2, ... */
  grouping grouping;     /* with neither `slots` nor `starts`, one group */
  const split_input *split;
  real epsilon; /* added to each total */
  /* Where the output has an entry for each group: group i goes to row ids[i], or without `ids` to
   * row i, counting from the element `first_result`. */
  const uint32_t *ids;
  size_t first_result;
} task;

#endif
