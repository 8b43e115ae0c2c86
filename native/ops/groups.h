/* Checking the caller's groups, and organising them for the kernels in linear time. */
#ifndef ES_OPS_GROUPS_H
#define ES_OPS_GROUPS_H

#include "runtime/types.h"

/* What one pass over an index or offsets finds. */
typedef struct es_survey {
  bool consecutive;  /* offsets, or a sorted index */
  bool hashed;       /* the ids lie too far apart to index a table, so they are hashed */
  bool needs_ids;    /* set beforehand: whether the output has an entry for each group */
  size_t max_groups; /* no fewer than the groups of the layout */
} es_survey;

/* The zeros after the last of `slots`, so that kernels may look this far ahead. */
#define ES_SLOTS_AHEAD 32

/* Groups numbered from 0, in one of two forms. Scattered: `slots` alone. Listed: the members of
 * each group are adjacent in `order`, and none is empty. A batch is consecutive groups. */
typedef struct es_layout {
  size_t groups, batches;
  uint32_t *slots;        /* the group of each position, or NULL if listed */
  uint32_t *order;        /* the position of each member, or NULL for 0, 1, 2, ... */
  uint32_t *starts;       /* the first member of each group, then `length` */
  uint32_t *batch_starts; /* the first group of each batch, then `groups` */
  uint32_t *ids; /* with `needs_ids`: the caller's number for each group, or NULL if the same */
} es_layout;

es_status es_survey_groups(const es_descriptor *descriptor, es_survey *survey);

/* Sorting pays only if each member then brings most of a cache line. */
#define ES_SCATTERED_WIDTH 8

static inline bool es_stays_scattered(const es_descriptor *descriptor, const es_survey *survey) {
  return !survey->consecutive && descriptor->inner <= ES_SCATTERED_WIDTH;
}

/* The bytes that es_organise_groups needs. */
size_t es_layout_size(const es_descriptor *descriptor, const es_survey *survey);

/* Builds the layout in `memory`. A batch has at most `batch_members` members, or else one group. */
es_layout es_organise_groups(const es_descriptor *descriptor, const es_survey *survey,
                             size_t batch_members, void *memory);

#endif
