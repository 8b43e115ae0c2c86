/* Selecting and sorting logits, for top-k and sampling. No logit here is NaN or +inf. */
#ifndef ES_KERNELS_ORDER_H
#define ES_KERNELS_ORDER_H

#include "kernels/kernels.h"
#include "simd/simd.h"

/* Logits, each with a tag: its weight, or the bits of its position. */
typedef struct entries {
  real *logits, *tags;
} entries;

/* The reals to set aside for an array of `count`. The functions here may use those after it. */
static inline size_t with_slack(size_t count) { return es_round_up(count, 16) + 3 * 64; }

static inline size_t position_at(entries e, size_t i) {
  real_bits position;
  memcpy(&position, e.tags + i, sizeof position);
  return (size_t)position;
}

INLINE vbits positions_from(size_t first) {
  static const real_bits lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return v_bits(v_load(lane_numbers)) + (real_bits)first;
}

static inline void fill(real *values, size_t count, real value) {
  EACH_VECTOR (i, count) v_store(values + i, v_set(value));
}

/* Where the weight of the best entries reaches a goal: those above `logit` fall short of it by
 * `missing`, and those equal to it make that up. */
typedef struct boundary {
  real logit;
  double missing;
  bool takes_all_ties; /* it may be false even so */
} boundary;

/* The tags are weights, whose sum is about `total`; if they are NULL, each entry weighs 1. `goal`
 * is above 0. `spare` has room for as many entries. */
#define find_boundary ES_NAME(find_boundary)
boundary find_boundary(entries e, size_t count, double total, double goal, entries spare);

/* The entries above `logit`, and the first `ties` of those equal to it. */
typedef struct cut {
  real logit;
  size_t ties;
} cut;

#define ALL_TIES SIZE_MAX

/* Copies the entries that a cut keeps, in order, and returns their count. `to` may be the source.
 * Without `tags`, each gets its position, counting from `first`. This alone takes NaN and +inf,
 * which it drops, and a source without slack. */
#define keep_entries ES_NAME(keep_entries)
size_t keep_entries(const real *logits, const real *tags, size_t first, size_t count, cut kept,
                    entries to);

/* Each sort puts the best first, and leaves equal logits in their order. */

#define FEW_ENTRIES (LANES >= 8 ? 128 : 64) /* up to which comparing all pairs is quickest */
#define sort_few ES_NAME(sort_few)
void sort_few(entries e, size_t count);

/* For fewer than 2^32 entries. `scratch` holds as many reals as the first function says. */
#define sort_scratch_reals ES_NAME(sort_scratch_reals)
#define sort_entries ES_NAME(sort_entries)
size_t sort_scratch_reals(size_t count);
void sort_entries(entries e, size_t count, entries spare, real *scratch);

#endif
