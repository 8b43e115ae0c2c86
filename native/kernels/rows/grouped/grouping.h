/* How a flat array of reals falls into groups, and the tables that have an entry for each group. */
#ifndef ES_KERNELS_GROUPED_GROUPING_H
#define ES_KERNELS_GROUPED_GROUPING_H

#include "kernels/kernels.h"
#include "ops/rows.h"
#include "simd/simd.h"

/* The reals past the end of an array or a table that any step may read or write. */
#define SLACK 64

/* Wider rows are taken this many columns at a time. */
#define MAX_WIDTH 32

/* `members` rows of `width` reals, one after another. */
typedef struct grouping {
  size_t members, width;
  const uint32_t *slots; /* the group of each member, in narrow rows; or NULL, and then: */
  size_t groups;
  const uint32_t *starts; /* where each group starts and the last ends, counted from starts[0] */
} grouping;

/* A sum of any number of reals whose error does not grow with their count. */
#if ES_REAL_BITS == 32
typedef double long_sum;

INLINE void add_to(long_sum *sum, real term) { *sum += term; }
INLINE real value_of(long_sum sum) { return (real)sum; }
#else
typedef struct long_sum {
  double sum, error;
} long_sum;

INLINE void add_to(long_sum *t, real term) {
  const double sum = t->sum + term, taken = sum - t->sum;
  *t = (long_sum){sum, t->error + ((t->sum - (sum - taken)) + (term - taken))};
}
INLINE real value_of(long_sum t) { return t.sum + t.error; }
#endif

#endif
